import { list } from '../lib/api.js';
import { bytes, compact, count, plural } from '../lib/format.js';
import { lastTopicSample, sampleAll, sampleTopic } from '../lib/samples.js';
import { sparkline } from '../ui/chart.js';
import { finder } from '../ui/finder.js';
import { badge, button, card, empty, heading, table, topicLink } from '../ui/parts.js';
import { topicDialog } from '../ui/topicform.js';

const columns = [
  ['Topic', (t) => [topicLink(t.name), t.compact && [' ', badge('plain', 'compacted')]], 'fill'],
  ['Trend', (t) => sparkline(t.history), 'optional'],
  ['Events/s', (t) => compact(t.rate), 'number'],
  ['Events', (t) => count(t.events), 'number'],
  ['Size', (t) => bytes(t.bytes), 'number optional'],
  ['Partitions', (t) => t.partitions, 'number optional'],
  ['Retention', (t) => t.retention, 'number optional'],
];

/** @param {import('../lib/types.js').Visit} visit @returns {import('../lib/types.js').Page} */
export function topicsPage(visit) {
  const search = finder('topics', visit);
  let topics;
  return {
    title: 'Topics',
    async load() {
      topics = await list('topics');
      await sampleAll(search.shown(topics), sampleTopic);
    },
    view: () => [
      heading('Topics', {
        about: plural(topics.length, 'topic'),
        actions: visit.identity.admin && button('Create topic', () => topicDialog(visit), { class: 'primary' }),
      }),
      topics.length === 0 ? card(null, empty('No topics yet', 'Create one, or publish to a name that does not exist yet.')) :
        search.view(topics, (rows) => table(columns, rows.map((t) => ({ ...lastTopicSample(t.name), ...t })), { key: (t) => t.name })),
    ],
  };
}
