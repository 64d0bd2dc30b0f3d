import { get, post } from '../api.js';
import { ask } from '../dialog.js';
import { h } from '../dom.js';
import { t } from '../i18n.js';
import { live } from '../live.js';
import { ago, empty, heading, link, orderLink, pager, rowButton, status, table, tabs } from '../widgets.js';
import { forceClose, retry } from './controls.js';

const retryAll = () => ask({
  title: t('retry.all'), text: t('retry.text'),
  async run({ reason }) {
    const { retried, busy } = await post('held/retry', { reason });
    return `${t('retry.done', { count: retried })} ${busy ? t('busy', { count: busy }) : ''}`;
  },
});

export function held(params) {
  const show = params.show === 'flagged' ? 'flagged' : 'held';
  const columns = [
    [t('order'), (o) => orderLink(o.order_no)],
    [t('status'), status],
    [t('held.why'), (o) => h('code', o.closing?.held), 'wide'],
    [t('held.since'), (o) => ago(o.closing?.since)],
    [t('held.tries'), (o) => String(o.closing?.tries ?? 0), 'number'],
    [t('held.next'), (o) => ago(o.closing?.next_try)],
    [t('action'), (o) => o.closing?.since && [rowButton(t('retry'), o.order_no, () => retry(o)), rowButton(t('force'), o.order_no, () => forceClose(o), 'danger')], 'actions'],
  ];
  const nothing = () => (show === 'held' ? empty(t('held.empty'), t('held.empty.hint')) : empty(t('held.noflag'), t('held.noflag.hint')));
  return [
    heading(t('held.title'), t('held.lead'), h('button', { onclick: retryAll }, t('retry.all'))),
    tabs(t('status'), [['held', t('all')], ['flagged', t('status.flagged')]], show, (value) => link('held', { show: value })),
    live(() => get('orders', { [show]: true, after: params.after, limit: 25 }),
      (page) => [page.orders.length ? table(columns, page.orders) : nothing(), pager('held', params, page.next)], 3e3),
  ];
}
