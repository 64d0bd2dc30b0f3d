import { fill, h, svg } from './dom.js';
import { clock, compact, none, number, span } from './format.js';
import { t } from './i18n.js';

// A scale fits the highest value. It has three ticks, top first, and gives a
// value's height from 0 to 1.
function linear(highest) {
  const power = 10 ** Math.floor(Math.log10(Math.max(2, highest)));
  const top = [1, 2, 3, 4, 6, 8, 10].find((m) => m * power >= Math.max(2, highest)) * power;
  return { ticks: [top, top / 2, 0].map(compact), height: (value) => value / top };
}

// delays is logarithmic, so that one order held for minutes does not flatten the rest.
export function delays(highest) {
  const bottom = 10;
  const middle = [100, 600, 6e3, 6e4].find((ms) => ms ** 2 / bottom >= highest) ?? 6e5;
  const top = middle ** 2 / bottom;
  return { ticks: [top, middle, bottom].map(span), height: (ms) => Math.log(Math.max(1, ms / bottom)) / Math.log(top / bottom) };
}

// plot draws lines of {name, tone, value(point, stepSeconds)}. Its legend reads out
// the newest values, or those under the pointer or the arrow keys.
export function plot({ title, lines, format = number, scale = linear, blank = t('plot.blank') }) {
  const [legend, moment, yAxis, xAxis, cursor, note] = [h('ul.legend'), h('span.muted'), h('div.y'), h('div.x'), h('div.cursor'), h('p.blank')];
  const picture = svg('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' });
  const area = h('div.area', { tabindex: 0, role: 'img', onpointermove, onkeydown, onpointerleave: () => pick(null), onblur: () => pick(null) }, picture, cursor, note);
  let points = [];
  let picked = null; // a time, so that the cursor stays on its point as new ones come

  function pick(at) {
    picked = at;
    const point = points.find((p) => p.at === at);
    const values = (point ?? points.at(-1))?.values ?? [];
    const texts = lines.map((_, i) => (values[i] == null ? none : format(values[i])));
    fill(legend, lines.map((line, i) => h(`li.${line.tone}`, line.name, h('b', texts[i]))));
    fill(moment, point && clock(at));
    area.ariaLabel = `${title} ${moment.textContent}: ${lines.map((line, i) => `${line.name} ${texts[i]}`).join(', ')}`;
    cursor.hidden = !point;
    cursor.style.left = `${point?.x}%`;
  }

  function onpointermove(event) {
    const box = area.getBoundingClientRect();
    const distance = (p) => Math.abs(p.x - (100 * (event.clientX - box.left)) / box.width);
    if (points.length) pick(points.reduce((a, b) => (distance(a) <= distance(b) ? a : b)).at);
  }

  function onkeydown(event) {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    const at = points.findIndex((p) => p.at === picked);
    if (move) pick(points[at < 0 ? points.length - 1 : at + move]?.at ?? picked);
  }

  function draw(line, i, height, step) {
    // A gap in the samples is a gap in the line, not a slope across it.
    const runs = [];
    points.forEach((p, j) => {
      if (p.values[i] == null) return;
      if (points[j - 1]?.values[i] == null || p.at - points[j - 1].at > 3e3 * step) runs.push([]);
      runs.at(-1).push([p.x.toFixed(2), (100 - 100 * height(p.values[i])).toFixed(2)]);
    });
    return svg('g', { class: line.tone },
      i === 0 && svg('path', { class: 'under', d: runs.map((run) => `M${run[0][0]},100L${run.join('L')}V100Z`).join('') }),
      svg('path', { class: 'line', d: runs.map((run) => `M${run.join('L')}h0`).join('') }));
  }

  function update(series) {
    const [step, samples] = [series?.step_seconds, series?.points ?? []];
    const to = samples.length ? Date.parse(samples.at(-1).at) : 0;
    const from = Math.min(samples.length ? Date.parse(samples[0].at) : 0, to - 6e4);
    points = samples.map((sample) => {
      const at = Date.parse(sample.at);
      return { at, x: (100 * (at - from)) / (to - from), values: lines.map((line) => line.value(sample, step)) };
    });
    const values = points.flatMap((p) => p.values).filter((v) => v != null);
    const { ticks, height } = scale(Math.max(0, ...values));
    fill(picture, lines.map((line, i) => draw(line, i, height, step)).reverse());
    fill(yAxis, values.length > 0 && ticks.map((tick) => h('span', tick)));
    fill(xAxis, points.length > 0 && [from, (from + to) / 2, to].map((at) => h('span', clock(at).slice(0, to - from > 6e5 ? 5 : 8))));
    fill(note, values.length === 0 && (points.length ? blank : t('plot.blank')));
    pick(picked);
  }

  return { update, node: h('figure.card.plot', h('figcaption', h('h3', title), moment), legend, h('div.frame', yAxis, area, xAxis)) };
}
