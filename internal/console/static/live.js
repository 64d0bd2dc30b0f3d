// The parts of a page that load their own data.
import { fill, h, refill } from './dom.js';
import { t } from './i18n.js';

// changed tells every part on the page that an action has made it stale.
export const changed = () => dispatchEvent(new Event('changed'));

// poll calls tick now, after each action and, given a period, while the tab is in
// view. It ends when node has left the page. Calls never overlap.
export function poll(node, tick, period) {
  const stop = new AbortController();
  let timer, running, again;
  async function run() {
    clearTimeout(timer);
    if (!node.isConnected) return stop.abort();
    again = running;
    if (running) return;
    running = true;
    try {
      await tick();
    } finally {
      running = false;
      if (again) run();
      else if (period) timer = setTimeout(() => document.hidden || run(), period);
    }
  }
  addEventListener('changed', run, { signal: stop.signal });
  if (period) document.addEventListener('visibilitychange', () => document.hidden || run(), { signal: stop.signal });
  timer = setTimeout(run);
}

export const loading = () => h('p.loading', { role: 'status' }, t('loading'));

function failed(error, stale) {
  return h('div.notice.bad', { role: 'alert' },
    h('div', h('strong', stale ? t('error.stale') : t('error.load')), h('p', error.message)),
    h('button', { onclick: changed }, t('again')));
}

// live shows render(await load()). After a failure it keeps what it last showed.
export function live(load, render, period) {
  const [notice, content] = [h('div'), h('div.stack', loading())];
  const node = h('div', notice, content);
  let shown;
  poll(node, async () => {
    try {
      const data = await load();
      const text = JSON.stringify(data);
      if (text !== shown) refill(content, render(data));
      shown = text;
      fill(notice);
    } catch (error) {
      if (!shown) fill(content);
      if (!notice.textContent.includes(error.message)) refill(notice, failed(error, shown));
    }
  }, period);
  return node;
}
