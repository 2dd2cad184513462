import { call, may, optional, path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, compact, count, excerpt, none } from '../lib/format.js';
import { sampleTopic } from '../lib/samples.js';
import { browser } from '../ui/browse.js';
import { chart } from '../ui/chart.js';
import { confirmDeletion, toast } from '../ui/forms.js';
import { liveTail } from '../ui/live.js';
import { badge, button, card, empty, facts, heading, stats, table, tabs } from '../ui/parts.js';
import { publishDialog } from '../ui/publish.js';
import { topicDialog } from '../ui/topicform.js';

const onCluster = (topic) => topic.offsets[0]?.leader !== undefined;

function inSync({ replicas = [], in_sync_replicas: current = [] }, needed) {
  const behind = replicas.length - current.length;
  return [current.join(', ') || none, ' ', current.length < needed ? badge('bad', 'too few') : behind > 0 && badge('warn', `${behind} behind`)];
}

const replicaColumns = (topic) => [
  ['Leader', (p) => (p.leader >= 0 ? p.leader : badge('bad', 'none')), 'number'],
  ['Replicas', (p) => p.replicas?.join(', '), 'number optional'],
  ['In sync', (p) => inSync(p, topic.min_insync_replicas), 'number'],
];

/** @param {import('../lib/types.js').Topic} topic */
function partitions(topic) {
  const { name, offsets } = topic;
  const largest = Math.max(1, ...offsets.map((p) => p.end - p.start));
  return card(null, table([
    ['Partition', (p) => h('a', { href: `${path`#/topics/${name}`}?partition=${p.partition}` }, p.partition), 'tight'],
    ['First offset', (p) => p.start, 'number'],
    ['Next offset', (p) => p.end, 'number'],
    ['Events', (p) => count(p.end - p.start), 'number'],
    ...(onCluster(topic) ? replicaColumns(topic) : []),
    ['Balance', (p) => h('progress', { max: largest, value: p.end - p.start, 'aria-label': 'Share of the largest partition' }), 'optional'],
  ], offsets));
}

/** @param {import('../lib/types.js').Topic} topic */
function settings(topic) {
  return facts([
    ['Retention', topic.retention],
    ['Size limit of a partition', topic.retention_bytes ? bytes(topic.retention_bytes) : 'None'],
    ['Compaction', topic.compact ? "Keeps each key's latest event" : 'Off'],
    ['Deduplication window', [topic.dedup_window, topic.dedup_window_reason && ` (in effect ${topic.effective_dedup_window}: ${topic.dedup_window_reason})`]],
    ['Largest event', bytes(topic.max_event_bytes)],
    ['Segment size', bytes(topic.segment_bytes)],
    ['Compression', topic.compression],
    onCluster(topic) && ['Replicas', `${topic.replication_factor}, of which ${topic.min_insync_replicas} must be in sync`],
    ['Schema subject', topic.subject ? h('code', excerpt(topic.subject)) : 'None'],
    ['Webhook receiver', topic.webhook ? `On, verifying ${topic.webhook.verify || 'no'} signatures` : 'Off'],
  ]);
}

/** @param {import('../lib/types.js').Visit} visit @returns {import('../lib/types.js').Page} */
export function topicPage(visit) {
  const { name, identity } = visit;
  const readable = may(identity, 'consume', name);
  const choices = [...(readable ? [['events', 'Events'], ['tail', 'Live tail']] : []), ['partitions', 'Partitions'], ['settings', 'Settings']];
  const [tab] = choices.find(([id]) => id === visit.query.get('tab')) ?? choices[0];
  const address = location.hash;
  const throughput = chart('Throughput', 'events/s', visit.redraw);
  let topic, events;

  const remove = () => confirmDeletion('topic', name, "This removes all of its events and every group's place in it, for good.", async () => {
    await call('DELETE', path`/v1/topics/${name}`);
    toast(`Deleted ${name}.`);
    location.hash = '#/topics';
  });
  const published = () => {
    events?.reload?.();
    visit.refresh();
  };

  function body() {
    if (tab === 'partitions') return [throughput(topic.history), partitions(topic)];
    if (tab !== 'settings') return events.view(topic);
    return card('Settings', settings(topic), identity.admin && [
      button('Configure', () => topicDialog(visit, topic)), button('Delete', remove, { class: 'danger' })]);
  }

  return {
    title: name,
    async load() {
      topic = await optional(sampleTopic(name));
      if (topic && tab === 'events') events ??= browser(visit, topic);
      if (topic && tab === 'tail') events ??= liveTail(visit, name);
    },
    view: () => [
      heading(name, {
        parent: 'Topics',
        about: topic?.subject && ['Values must fit the schema subject ', h('code', excerpt(topic.subject))],
        actions: may(identity, 'publish', name) && button('Publish event', () => publishDialog(name, published), { class: 'primary' }),
      }),
      topic ? [
        stats([['Events', count(topic.events)], ['Events/s', compact(topic.rate)], ['Size', bytes(topic.bytes)], ['Partitions', topic.partitions]]),
        tabs(path`#/topics/${name}`, choices, tab),
        h('div.stack', { key: address }, body()),
      ] : card(null, empty('No such topic', 'It does not exist, or your token may not read it.')),
    ],
  };
}
