import { h } from '../lib/dom.js';
import { count, excerpt, none, plural } from '../lib/format.js';
import { listJobs, troubled } from '../lib/jobs.js';
import { kindOf, templates } from '../ui/connectorkinds.js';
import { finder } from '../ui/finder.js';
import { creationDialog } from '../ui/jobform.js';
import { jobLink, jobPage } from '../ui/jobs.js';
import { button, card, empty, heading, jobBadge, notice, stats, table, when } from '../ui/parts.js';

/** @typedef {import('../lib/types.js').Visit} Visit */

// One that has yet to run, or to reach its far end, has measured nothing, which is not to say zero.
function progressOf(connector) {
  const progress = connector[connector.kind];
  return progress && kindOf(connector).measured?.(progress) !== false ? progress : null;
}

const total = (connector, name) => (progressOf(connector) ? count(connector[name]) : none);

const columns = [
  ['Connector', jobLink, 'short'],
  ['Kind', (c) => kindOf(c).label, 'tight'],
  ['State', jobBadge, 'tight'],
  ['Lag', (c) => h('span', { class: c.state !== 'streaming' && 'muted' }, total(c, 'lag')), 'number'],
  ['Events', (c) => total(c, 'events'), 'number optional'],
  ['Last error', (c) => (c.last_error ? h('span', { class: !troubled(c) && 'muted' }, when(c.last_error_at), ': ', excerpt(c.last_error)) : none), 'fill'],
];

/** @param {Visit} visit @returns {import('../lib/types.js').Page} */
export function connectorsPage(visit) {
  const search = finder('connectors', visit, (c) => `${c.name} ${kindOf(c).label}`);
  let connectors;
  return {
    title: 'Connectors',
    async load() {
      connectors = await listJobs(['connectors']);
    },
    view: () => [
      heading('Connectors', {
        about: plural(connectors.length, 'connector'),
        actions: button('Create connector', () => creationDialog('connectors', 'connector', templates), { class: 'primary' }),
      }),
      connectors.length > 0 ? search.view(connectors, (rows) => table(columns, rows, { key: (c) => c.name })) :
        card(null, empty('No connectors yet', 'A connector follows files, mirrors topics, or writes them to Postgres, an archive or a search index.')),
    ],
  };
}

/** @param {import('../lib/types.js').Job} connector */
function body(connector) {
  const kind = kindOf(connector), progress = progressOf(connector), settings = connector.definition[connector.kind];
  return [
    progress?.missed > 0 && notice('warn', `It missed ${plural(progress.missed, 'offset')}: events were removed before it read them.`),
    stats([
      ['Lag', total(connector, 'lag'), progress && connector.state !== 'streaming' && 'When it last ran'],
      ['Events', total(connector, 'events')],
      ...kind.figures(progress ?? {}, settings, connector.name), ['State changed', when(connector.since)],
    ]),
    progress && kind.details?.(progress, settings),
  ];
}

/** @param {Visit} visit */
export const connectorPage = (visit) => jobPage(visit, {
  family: 'connectors', noun: 'connector', parent: 'Connectors',
  consequence: (c) => (c.kind === 'mirror' ? 'This stops the mirror. Its copies stay, and a mirror of the same name would go on where it stopped.' :
    'This stops the connector and forgets how far it has come. What it has carried stays.'),
  about: (c) => [h('b', kindOf(c).label), ' · ', kindOf(c).about(c.definition[c.kind])],
  body,
});
