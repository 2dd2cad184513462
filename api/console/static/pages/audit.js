import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { dateTime, excerpt, none } from '../lib/format.js';
import { badge, button, card, empty, heading, table } from '../ui/parts.js';

const pageSize = 50;

const columns = [
  ['Time', (e) => dateTime(e.time), 'tight'],
  ['Who', (e) => h('span', { title: e.token_id }, excerpt(e.actor || none)), 'short'],
  ['Request', (e) => [h('b', e.method), ' ', excerpt(e.path)], 'mono fill'],
  ['From', (e) => e.remote, 'tight optional'],
  ['Status', (e) => badge(e.status < 400 ? 'good' : 'bad', e.status), 'number'],
];

/** @param {import('../lib/types.js').Visit} visit @returns {import('../lib/types.js').Page} */
export function auditPage(visit) {
  let trail = [], page;
  const turn = (to) => () => {
    trail = to;
    visit.refresh();
  };
  return {
    title: 'Audit log',
    async load() {
      const asked = trail;
      page = { ...await get('/v1/audit', { max: pageSize, after: asked.at(-1) }), trail: asked };
    },
    view: () => [
      heading('Audit log', { about: 'Administrative changes, newest first' }),
      card(null, [
        page.entries.length > 0 ? table(columns, page.entries) : empty('Nothing recorded yet'),
        (page.next || page.trail.length > 0) && h('footer', h('span.muted', `Page ${page.trail.length + 1}`),
          button('Newer', turn(page.trail.slice(0, -1)), { disabled: page.trail.length === 0 }),
          button('Older', turn([...page.trail, page.next]), { disabled: !page.next })),
      ]),
    ],
  };
}
