import { list } from '../lib/api.js';
import { count, none, plural } from '../lib/format.js';
import { lastGroupSample, sampleAll, sampleGroup } from '../lib/samples.js';
import { sparkline } from '../ui/chart.js';
import { finder } from '../ui/finder.js';
import { groupDialog } from '../ui/groupforms.js';
import { button, card, commas, empty, groupBadge, groupLink, heading, kafkaBadge, table, topicLink } from '../ui/parts.js';

const columns = [
  ['Group', (g) => groupLink(g.name), 'fill'],
  ['State', (g) => g.history && [groupBadge(g), ' ', kafkaBadge(g)]],
  ['Topics', (g) => commas((g.topics ?? []).map(topicLink)), 'short optional'],
  ['Members', (g) => (g.kafka ? none : count(g.members?.length)), 'number optional'],
  ['Trend', (g) => sparkline(g.history), 'second optional'],
  ['Lag', (g) => count(g.lag), 'number'],
];

/** @param {import('../lib/types.js').Visit} visit @returns {import('../lib/types.js').Page} */
export function groupsPage(visit) {
  const search = finder('groups', visit);
  let groups;
  return {
    title: 'Groups',
    async load() {
      groups = await list('groups');
      await sampleAll(search.shown(groups), sampleGroup);
    },
    view: () => [
      heading('Groups', { about: plural(groups.length, 'consumer group'), actions: button('Create group', () => groupDialog(visit), { class: 'primary' }) }),
      groups.length === 0 ? card(null, empty('No groups yet', "Create one, or let a consumer's first poll do it.")) :
        search.view(groups, (rows) => table(columns, rows.map((g) => lastGroupSample(g.name) ?? g), { key: (g) => g.name })),
    ],
  };
}
