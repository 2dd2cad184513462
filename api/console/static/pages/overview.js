import { get, list } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, compact, count, excerpt, plural } from '../lib/format.js';
import { listJobs, troubled } from '../lib/jobs.js';
import { extend, sampleAll, sampleGroup, sampleTopic, sum } from '../lib/samples.js';
import { chart, sparkline } from '../ui/chart.js';
import { jobLink } from '../ui/jobs.js';
import { badge, card, empty, groupBadge, groupLink, heading, jobBadge, notice, stats, table, topicLink } from '../ui/parts.js';

// Each costs a request every refresh.
const maxSampled = 100;
const maxRows = 6;
const families = ['sources', 'enrichers', 'alerts', 'connectors'];

// The charts outlive a visit to another page.
let throughputHistory = [], lagHistory = [];

const top = (items, score) => items.toSorted((a, b) => score(b) - score(a)).slice(0, maxRows);

function attention(unready, groups, jobs) {
  return [
    ...(unready ? [{ what: 'Server', state: badge('bad', 'not ready'), why: unready.message }] : []),
    ...jobs.filter(troubled).map((job) => ({ what: jobLink(job), state: jobBadge(job), why: job.last_error })),
    ...groups.filter((group) => group.blocked?.length).map((group) =>
      ({ what: groupLink(group.name), state: badge('warn', 'blocked'), why: group.blocked[0].detail })),
    ...groups.filter((group) => group.gaps?.length).map((group) =>
      ({ what: groupLink(group.name), state: badge('bad', 'gap'), why: 'Events were removed before the group read them.' })),
  ];
}

function welcome({ authentication }) {
  const header = authentication ? ' -H "Authorization: Bearer $WEIR_TOKEN"' : '';
  return card(null, empty('No events yet', 'Publish one from a terminal and it appears here, or create a topic first.',
    h('pre', `curl ${location.origin}/v1/topics/orders/events${header} -d '{"value": {"total": 10.50}}'`),
    h('a', { href: '#/topics' }, 'Go to topics')));
}

/** @param {import('../lib/types.js').Visit} visit @returns {import('../lib/types.js').Page} */
export function overviewPage(visit) {
  const { identity } = visit;
  const throughput = chart('Throughput', 'events/s', visit.redraw), lag = chart('Consumer lag', 'events', visit.redraw, 'second');
  let listedTopics, listedGroups, topics, groups, jobs, unready, sampledBefore = false;
  return {
    title: 'Overview',
    async load() {
      [listedTopics, listedGroups, jobs] = await Promise.all([
        list('topics'), identity.admin || identity.groups?.length ? list('groups') : [], identity.admin ? listJobs(families) : []]);
      unready = await get('/readyz').then(() => null, (problem) => problem);
      topics = await sampleAll(listedTopics.slice(0, maxSampled), sampleTopic);
      groups = await sampleAll(listedGroups.slice(0, maxSampled), sampleGroup);
      // A rate takes two samples, and a total of only some topics would look like a dip.
      if (sampledBefore) throughputHistory = extend(throughputHistory, sum(topics, (t) => t.rate));
      sampledBefore = true;
      lagHistory = extend(lagHistory, sum(groups, (g) => g.lag));
    },
    view() {
      const troubles = attention(unready, groups, jobs);
      return [
        heading('Overview', { status: troubles.length > 0 ? badge('warn', `${troubles.length} to look at`) : badge('good', 'healthy') }),
        Math.max(listedTopics.length, listedGroups.length) > maxSampled &&
          notice('info', `This page measures the first ${maxSampled} topics and groups by name. /metrics covers the whole server.`),
        stats([
          ['Topics', count(listedTopics.length), plural(sum(listedTopics, (t) => t.partitions), 'partition')],
          ['Stored', bytes(sum(topics, (t) => t.bytes)), plural(sum(topics, (t) => t.events), 'event')],
          ['Groups', count(listedGroups.length), `${count(groups.filter((g) => g.lag > 0).length)} behind`],
          ...(identity.admin ? [['Jobs', count(jobs.length), `${jobs.filter((job) => job.state === 'streaming').length} streaming`]] : []),
        ]),
        troubles.length > 0 && card('Needs attention', table([
          ['Name', (t) => t.what, 'tight'], ['State', (t) => t.state, 'tight'], ['Cause', (t) => excerpt(t.why ?? '')]], troubles)),
        listedTopics.length === 0 ? welcome(identity) : [
          h('div.columns', throughput(throughputHistory), lag(lagHistory)),
          h('div.columns',
            card('Busiest topics', table([
              ['Topic', (t) => topicLink(t.name), 'fill'], ['Trend', (t) => sparkline(t.history), 'optional'],
              ['Events/s', (t) => compact(t.rate), 'number'], ['Size', (t) => bytes(t.bytes), 'number'],
            ], top(topics, (t) => sum(t.history, (p) => p.value) / (t.history.length || 1)), { key: (t) => t.name })),
            card('Groups furthest behind', groups.length === 0 ? empty('No groups yet', 'The first poll creates one.') : table([
              ['Group', (g) => groupLink(g.name), 'fill'], ['State', groupBadge], ['Lag', (g) => count(g.lag), 'number'],
            ], top(groups, (g) => g.lag), { key: (g) => g.name }))),
        ],
      ];
    },
  };
}
