import { h } from '../lib/dom.js';
import { count, dateTime, excerpt, none, plural } from '../lib/format.js';
import { creationDialog, same } from '../ui/jobform.js';
import { deadLettersOf, jobPage } from '../ui/jobs.js';
import { card, notice, stats, table, topicLink, when } from '../ui/parts.js';

/** @typedef {import('../lib/types.js').Job} Job */

const defaultGrace = '1m', defaultMaxEntries = 1_000_000;

const withWindow = (label, name, size, hint) => ({
  label, hint,
  definition: { input: 'payments', output: 'payments.counted', windows: [{ name, ...size, key: 'value.customer', sum: 'value.amount', grace: defaultGrace }] },
});
const templates = [
  withWindow('Tumbling window', 'today', { tumbling: '1d', zone: 'UTC' }, 'Counts and sums by key, in periods that follow one another.'),
  withWindow('Sliding window', 'recent', { sliding: '10m' }, 'Counts and sums by key, over the time before each event.'),
  withWindow('Session window', 'visit', { session: '30m' }, 'Counts and sums by key, until the key falls silent.'),
  {
    label: 'Join', hint: 'Attaches the latest event of a key in a compacted topic. In place of "topic" go "table", "sql" or "http".',
    definition: { input: 'payments', output: 'payments.joined', joins: [{ name: 'customer', topic: 'customers', key: 'value.customer' }] },
  },
];

export const enricherDialog = () => creationDialog('enrichers', 'enricher', templates);

/** Each window's settings, with its progress if it has any. @param {Job} enricher */
const windowsOf = ({ definition, windows }) => (definition.windows ?? []).map((settings) => ({ settings, name: settings.name, ...windows?.[settings.name] }));

function shape(settings) {
  const kind = ['tumbling', 'sliding', 'session'].find((name) => settings[name]);
  return `${kind} ${settings[kind]}${kind === 'tumbling' && settings.zone ? `, ${excerpt(settings.zone)}` : ''}`;
}

/** Says which windows have left events uncounted, and what became of those. @param {Job} enricher */
export function windowWarnings(enricher) {
  return windowsOf(enricher).map(({ settings, name, late, overflowed }) => [
    late > 0 && notice('warn', `The window ${name} did not count ${plural(late, 'late event')}. `,
      settings.late === 'mark' ? 'Late events go on, marked as late.' : 'Late events are dead letters.'),
    overflowed > 0 && notice('warn', `The window ${name} had no room for ${plural(overflowed, 'event')}. Raise its max_entries, and redrive the dead letters.`),
  ]);
}

// A window keeps its state through a change of these three settings alone.
const identityOf = (settings) => ({ ...settings, grace: null, late: null, max_entries: null });

function lossOf(before, after) {
  const kept = after.input === before.input && Array.isArray(after.windows) ? after.windows.map(identityOf) : [];
  const lost = (before.windows ?? []).filter((settings) => !kept.some((other) => same(other, identityOf(settings))));
  return lost.length > 0 && `This discards for good what has been counted in: ${lost.map(({ name }) => name).join(', ')}.`;
}

const windowColumns = [
  ['Window', (w) => w.name, 'short'],
  ['Kind', (w) => shape(w.settings)],
  ['Grace', (w) => w.settings.grace ?? defaultGrace, 'number optional'],
  ['Entries', (w) => [count(w.entries), h('span.muted', ` of ${count(w.settings.max_entries || defaultMaxEntries)}`)], 'number'],
  ['Closed before', (w) => (w.closed_before ? dateTime(w.closed_before) : none), 'number optional'],
  ['Late', (w) => count(w.late), 'number'],
  ['Duplicates', (w) => count(w.duplicates), 'number optional'],
  ['Overflowed', (w) => count(w.overflowed), 'number'],
];

/** @param {Job} enricher */
function body(enricher) {
  const windows = windowsOf(enricher), { joins } = enricher.definition;
  return [
    windowWarnings(enricher),
    stats([
      ['Lag', count(enricher.lag)], ['Enriched', count(enricher.enriched)], ['Dropped', count(enricher.dropped)],
      ['Dead letters', deadLettersOf(`enricher.${enricher.name}`, enricher.dead_lettered)], ['State changed', when(enricher.since)],
    ]),
    windows.length > 0 && card('Windows', table(windowColumns, windows, { key: (w) => w.name }), h('span.muted', 'Events are counted since the enricher last started')),
    joins?.length > 0 && card('Joins', table([
      ['Join', (j) => j.name, 'short'],
      ['From', (j) => (j.topic ? topicLink(j.topic) : excerpt(j.table ?? (j.sql ? 'An SQL query' : 'An HTTP request'))), 'short'],
      ['Key', (j) => excerpt(j.key), 'mono prose'],
    ], joins, { key: (j) => j.name })),
  ];
}

/** @param {import('../lib/types.js').Visit} visit */
export const enricherPage = (visit) => jobPage(visit, {
  family: 'enrichers', noun: 'enricher', parent: 'Pipeline',
  consequence: () => 'This stops the enricher, and forgets its place and what its windows hold. Its output stays.',
  lossOf,
  about: ({ definition }) => [h('b', 'Enricher'), ' · Reads ', topicLink(definition.input), ' and writes ', topicLink(definition.output)],
  body,
});
