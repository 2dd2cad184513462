import { call, may, optional, path, topicListed } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, excerpt, none } from '../lib/format.js';
import { sampleGroup, sampleTopic, sum } from '../lib/samples.js';
import { browser } from '../ui/browse.js';
import { chart } from '../ui/chart.js';
import { columns, headerText } from '../ui/events.js';
import { attempt, confirmDeletion, toast } from '../ui/forms.js';
import { groupDialog, partitionName, redriveDialog, seekDialog } from '../ui/groupforms.js';
import { badge, button, card, commas, empty, facts, groupBadge, heading, kafkaBadge, notice, stats, table, tabs, topicLink, when } from '../ui/parts.js';

/** @typedef {import('../lib/types.js').Group} Group */

const choices = [['progress', 'Progress'], ['members', 'Members'], ['dead', 'Dead letters'], ['settings', 'Settings']];

const origin = (event, part) => excerpt(headerText(event.headers?.[`weir_dead_${part}`] ?? none));
const deadLetterColumns = [
  columns.received,
  ['Reason', (e) => origin(e, 'reason'), 'prose'],
  ['Origin', (e) => `${origin(e, 'topic')}/${origin(e, 'partition')} at ${origin(e, 'offset')}`, 'short optional'],
  ['Attempts', (e) => origin(e, 'attempts'), 'number optional'],
  columns.value,
];

function offsetLink({ topic, partition }, offset) {
  return h('a', { href: `${path`#/topics/${topic}`}?partition=${partition}&offset=${offset}` }, offset);
}

/** @param {Group} group */
function obstacles({ blocked, gaps }) {
  return [
    blocked?.length > 0 && card('What holds it up', table([
      ['Partition', partitionName, 'tight'], ['Offset', (b) => offsetLink(b, b.offset), 'number'],
      ['Cause', (b) => badge('warn', b.cause.replace('_', ' ')), 'tight'], ['Since', (b) => when(b.since), 'tight'],
      ['Detail', (b) => excerpt(b.detail, 2000), 'prose'],
    ], blocked)),
    gaps?.length > 0 && card('Removed before the group read them', table([
      ['Partition', partitionName], ['First offset', (g) => g.from, 'number'], ['Last offset', (g) => g.to - 1, 'number'],
    ], gaps)),
  ];
}

/** @param {Group} group */
function lagByPartition({ offsets }) {
  const largest = Math.max(1, ...offsets.map((p) => p.lag));
  return card('Lag by partition', offsets.length === 0 ? empty('Its topics do not exist yet') : table([
    ['Partition', partitionName], ['Committed', (p) => offsetLink(p, p.committed), 'number'], ['End', (p) => p.end, 'number'],
    ['Lag', (p) => count(p.lag), 'number'],
    ['Balance', (p) => h('progress', { max: largest, value: p.lag, 'aria-label': 'Share of the largest lag' }), 'second optional'],
  ], offsets));
}

/** @param {Group} group */
function consumers({ members, leases, kafka }) {
  if (kafka) return card('Members', empty('Kafka clients', "Kafka's own tools, such as kafka-consumer-groups, list them."));
  const held = ['Partitions', (holder) => (holder.partitions ?? []).map(partitionName).join(', ') || none];
  return [
    card('Members', members.length === 0 ? empty('No named members', 'A consumer becomes one by polling with ?consumer=NAME.') :
      table([['Name', (m) => excerpt(m.name)], ['Last seen', (m) => when(m.last_seen)], held], members)),
    card('Leases', leases.length === 0 ? empty('No events are leased') : table([
      ['Consumer', (l) => excerpt(l.consumer || 'unnamed')], ['Events', (l) => count(l.events), 'number'], ['Expires', (l) => when(l.expires)], held,
    ], leases)),
  ];
}

/** @param {Group} group */
function settings(group) {
  return facts([
    ['Order', group.order], ['Lease', group.lease], ['Backoff', `${group.backoff.min} to ${group.backoff.max}`],
    ['Attempts before a dead letter', group.max_attempts || 'No limit'], ['Dead-letter topic', topicLink(group.dead_letter)],
    ['Filter', group.filter ? h('code', group.filter) : 'None'], ['Skip duplicates within', group.skip_duplicates || 'Off'],
    ['Pushes to', group.push?.url],
  ]);
}

/** @param {import('../lib/types.js').Visit} visit @returns {import('../lib/types.js').Page} */
export function groupPage(visit) {
  const { name } = visit, route = path`/v1/groups/${name}`;
  const [tab] = choices.find(([id]) => id === visit.query.get('tab')) ?? choices[0];
  const lag = chart('Lag', 'events', visit.redraw, 'second');
  let group, dead, deadLetters;

  const mayReadDead = () => may(visit.identity, 'consume', group.dead_letter);
  const togglePause = () => attempt(visit, call('PUT', route, { paused: !group.paused }), `${group.paused ? 'Resumed' : 'Paused'} ${name}.`);
  const remove = () => confirmDeletion('group', name, 'This forgets how far the group has read. Its topics keep their events.', async () => {
    await call('DELETE', route);
    toast(`Deleted ${name}.`);
    location.hash = '#/groups';
  });

  const bodies = {
    progress: () => [obstacles(group), lag(group.history), lagByPartition(group)],
    members: () => consumers(group),
    settings: () => card('Settings', settings(group), [button('Configure', () => groupDialog(visit, group)), button('Delete', remove, { class: 'danger' })]),
    dead() {
      if (!mayReadDead()) return card(null, empty('Not within your scope', `Your token may not read ${group.dead_letter}.`));
      if (!dead) return card(null, empty('No dead letters', 'Events that are rejected, or that fail too often, are set aside here.'));
      return [
        h('div.row.apart', h('p.muted', 'Kept in ', topicLink(dead.name), '. Fix the cause, then hand them back.'), button('Redrive', () => redriveDialog(visit, group))),
        deadLetters.view(dead),
      ];
    },
  };

  return {
    title: name,
    async load() {
      const loaded = await optional(sampleGroup(name));
      const readable = loaded && may(visit.identity, 'consume', loaded.dead_letter) && await topicListed(loaded.dead_letter);
      [group, dead] = [loaded, readable ? await optional(sampleTopic(loaded.dead_letter)) : null];
      if (dead && tab === 'dead') deadLetters ??= browser(visit, dead, deadLetterColumns);
    },
    view: () => (group ? [
      heading(name, {
        parent: 'Groups', status: [groupBadge(group), kafkaBadge(group)], about: ['Reads ', commas(group.topics.map(topicLink))],
        actions: [button(group.paused ? 'Resume' : 'Pause', togglePause), button('Seek', () => seekDialog(visit, group))],
      }),
      group.kafka && notice('info', 'Kafka clients drive this group, or were the last to. It can be paused, moved or changed here only once they have stopped.'),
      stats([
        ['Lag', count(group.lag)], ['Members', group.kafka ? none : count(group.members.length)], ['Leased events', count(sum(group.leases, (l) => l.events))],
        ['Dead letters', mayReadDead() ? count(dead?.events ?? 0) : none, group.redriving > 0 && `${count(group.redriving)} being redriven`],
      ]),
      tabs(path`#/groups/${name}`, choices, tab),
      h('div.stack', { key: tab }, bodies[tab]()),
    ] : [heading(name, { parent: 'Groups' }), card(null, empty('No such group', 'It does not exist, or your token may not see it.'))]),
  };
}
