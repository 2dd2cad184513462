// The dialogs that create, configure, move and redrive a group.

import { call, list, path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, plural, words } from '../lib/format.js';
import { sum } from '../lib/samples.js';
import { changed, formDialog, input, select, toast } from './forms.js';
import { notice, table } from './parts.js';

/** @typedef {import('../lib/types.js').Visit} Visit */
/** @typedef {import('../lib/types.js').Group} Group */

export const partitionName = ({ topic, partition }) => `${topic}/${partition}`;

// An emptied field is sent as null, which restores its default.
function typed([name, text]) {
  if (name === 'topics') return [name, words(text)];
  if (text.trim() === '') return [name, null];
  return [name, name === 'max_attempts' ? Number(text) : text.trim()];
}

/** @param {Visit} visit @param {Group} [group] */
export function groupDialog(visit, group) {
  const initial = group ? { ...group, topics: group.topics.join(', '), max_attempts: group.max_attempts || '' } : {};
  const setting = (label, name, props) => input(label, name, { value: initial[name], ...props });
  formDialog({
    title: group ? `Configure ${group.name}` : 'Create group',
    verb: group ? 'Save' : 'Create',
    fields: () => [
      !group && [input('Name', 'name', { required: true }), select('Start from', 'start', [['earliest', 'The oldest event'], ['latest', 'Now']])],
      h('div.wide', setting('Topics', 'topics', { required: true, hint: 'Names between commas' })),
      select('Order', 'order', [['partition', 'By partition'], ['key', 'By key'], ['none', 'None']], { value: initial.order }),
      setting('Lease', 'lease', { placeholder: '30s', required: Boolean(group) }),
      setting('Attempts before a dead letter', 'max_attempts', { type: 'number', min: 1, placeholder: 'Default' }),
      setting('Skip duplicates within', 'skip_duplicates', { placeholder: 'Off' }),
      h('div.wide', setting('Filter', 'filter', { placeholder: 'None', hint: 'A CEL expression, such as value.amount > 100' })),
    ],
    async action({ name = group.name, ...values }) {
      name = name.trim();
      if (!group && (await list('groups')).some((other) => other.name === name)) throw new Error(`The group ${name} exists already.`);
      await call('PUT', path`/v1/groups/${name}`, Object.fromEntries(Object.entries(changed(values, initial)).map(typed)));
      toast(group ? 'Settings saved.' : `Created ${name}.`);
      if (group) visit.refresh();
      else location.hash = path`#/groups/${name}`;
    },
  });
}

function seekRequest(group, { to, time, partition, offset }) {
  if (to === 'time') return { to: new Date(time).toISOString() };
  if (to !== 'offset') return { to };
  const place = group.offsets[Number(partition)];
  return { offsets: [{ topic: place.topic, partition: place.partition, offset: Number(offset) }] };
}

function seekPreview({ before, after }) {
  const was = new Map(before.map((place) => [partitionName(place), place.offset]));
  const moves = after.map((place) => ({ ...place, from: was.get(partitionName(place)) })).filter((move) => move.from !== move.offset);
  const again = sum(moves, (move) => Math.max(move.from - move.offset, 0));
  const skipped = sum(moves, (move) => Math.max(move.offset - move.from, 0));
  return h('div.wide.stack',
    notice(skipped > 0 ? 'warn' : 'info', `Nothing has changed yet. This would read ${plural(again, 'offset')} again and skip ${count(skipped)}.`),
    moves.length > 0 && table([['Partition', partitionName], ['From', (m) => m.from, 'number'], ['To', (m) => m.offset, 'number']], moves));
}

/** Seeks only to a place whose dry run the user has just seen. @param {Visit} visit @param {Group} group */
export function seekDialog(visit, group) {
  let preview = null;
  const previewed = (values) => preview?.of === JSON.stringify(values);
  formDialog({
    title: `Seek ${group.name}`,
    verb: (values) => (previewed(values) ? 'Move the group' : 'Preview'),
    fields: (values) => [
      select('To', 'to', [['earliest', 'The oldest event'], ['latest', 'The end'], ['time', 'A time'], ['offset', 'An offset']]),
      values.to === 'time' && input('Local time of arrival', 'time', { type: 'datetime-local', step: 1, required: true }),
      values.to === 'offset' && [
        select('Partition', 'partition', group.offsets.map((place, i) => [String(i), partitionName(place)]), { required: true }),
        input('Next offset to read', 'offset', { type: 'number', min: 0, required: true }),
      ],
      previewed(values) && seekPreview(preview.reply),
    ],
    async action(values) {
      const dryRun = !previewed(values);
      const reply = await call('POST', path`/v1/groups/${group.name}/seek`, { ...seekRequest(group, values), dry_run: dryRun });
      if (dryRun) {
        preview = { of: JSON.stringify(values), reply };
        return false;
      }
      toast(`Moved ${group.name}.`);
      visit.refresh();
      return true;
    },
  });
}

/** @param {Visit} visit @param {Group} group */
export function redriveDialog(visit, group) {
  formDialog({
    title: 'Redrive dead letters',
    verb: 'Redrive',
    fields: () => [
      h('p.wide', `Hands ${group.name} the dead letters that it has not had back yet, oldest first. No other group sees them again, and they stay listed here.`),
      input('At most', 'max', { type: 'number', min: 1, placeholder: 'All' }),
    ],
    async action({ max }) {
      const { redriven } = await call('POST', path`/v1/groups/${group.name}/redrive`, max ? { max: Number(max) } : {});
      toast(`Handed back ${plural(redriven, 'dead letter')}.`);
      visit.refresh();
    },
  });
}
