// Browses a topic's stored events. The page of events stays still until the user asks for another.

import { get, path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { plural } from '../lib/format.js';
import { readPage, since } from '../lib/reader.js';
import { eventTable } from './events.js';
import { input, select, submit } from './forms.js';
import { button, card, empty, notice } from './parts.js';

// A page costs a request for each partition.
const maxMergedPartitions = 64;
const starts = [['newest', 'Newest'], ['oldest', 'Oldest'], ['time', 'A time'], ['offset', 'An offset']];

/**
 * @param {import('../lib/types.js').Visit} visit
 * @param {import('../lib/types.js').Topic} topic
 * @param {Parameters<typeof eventTable>[1]} [columns]
 */
export function browser(visit, topic, columns) {
  const { name } = topic;
  const initial = {
    partition: visit.query.get('partition') ?? (topic.partitions > maxMergedPartitions ? '0' : 'all'),
    from: visit.query.has('offset') ? 'offset' : 'newest',
    offset: visit.query.get('offset'),
  };
  let chosen = initial, from = initial.from, failure = '', latestRequest = 0;
  /** @type {{events: import('../lib/types.js').Event[], rest: Array, trail: Array[], newestFirst: boolean}|null} */
  let page = null;

  // A trail holds the ranges that each page so far was read from, the wanted one last.
  async function show(findTrail) {
    const request = ++latestRequest, newestFirst = chosen.from === 'newest';
    try {
      const trail = await findTrail();
      const read = await readPage(name, trail.at(-1), newestFirst);
      if (request === latestRequest) [page, failure] = [{ ...read, trail, newestFirst }, ''];
    } catch (problem) {
      if (request === latestRequest) failure = problem.message;
    }
    visit.redraw();
  }

  async function firstRanges() {
    const { offsets } = await get(path`/v1/topics/${name}`);
    const ranges = offsets.filter((range) => chosen.partition === 'all' || String(range.partition) === chosen.partition);
    if (chosen.from === 'time') return since(name, ranges, new Date(chosen.time).toISOString());
    if (chosen.from === 'offset') return ranges.map((range) => ({ ...range, start: Math.max(range.start, Number(chosen.offset)) }));
    return ranges;
  }

  const reload = () => show(async () => [await firstRanges()]);
  const onsubmit = submit((values) => {
    chosen = values;
    reload();
  });
  const onchange = ({ target: { form } }) => {
    from = form.elements.from.value;
    visit.redraw();
    if (form.checkValidity()) form.requestSubmit();
  };

  function controls(partitions) {
    const choices = Array.from({ length: partitions }, (_, p) => String(p));
    return h('form.toolbar', { onsubmit },
      select('Partition', 'partition', partitions > maxMergedPartitions ? choices : [['all', 'All'], ...choices], { value: initial.partition, onchange }),
      select('Start from', 'from', starts, { value: initial.from, onchange }),
      from === 'time' && input('Local time of arrival', 'time', { type: 'datetime-local', step: 1, required: true }),
      from === 'offset' && input('Offset', 'offset', { type: 'number', min: 0, required: true, value: initial.offset }),
      h('button', from === 'newest' ? 'Refresh' : 'Show'));
  }

  function results({ events, rest, trail, newestFirst }) {
    return [
      events.length > 0 ? eventTable(events, columns) : empty('No events here', 'Publish one, or start from another place.'),
      (events.length > 0 || rest.length > 0 || trail.length > 1) && h('footer',
        h('span.muted', `Page ${trail.length}, ${plural(events.length, 'event')}`),
        button(newestFirst ? 'Newer' : 'Older', () => show(() => trail.slice(0, -1)), { disabled: trail.length === 1 }),
        button(newestFirst ? 'Older' : 'Newer', () => show(() => [...trail, rest]), { disabled: rest.length === 0 })),
    ];
  }

  reload();
  return {
    reload,
    view: ({ partitions }) => card(null, [controls(partitions), failure && notice('bad', failure), page ? results(page) : !failure && empty('Reading…')]),
  };
}
