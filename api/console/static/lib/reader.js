// Pages through several partitions as one list, in order of arrival, in either direction.

import { getEvents, mapFew, path } from './api.js';

/** @typedef {import('./types.js').Event} Event */
/** @typedef {import('./types.js').Bounds} Bounds */

export const pageSize = 50;
const maxPartitionChars = 2 << 20;
const maxReadsBack = 8;

/** @param {Event} event */
export const content = (event) => event.value ?? event.text ?? event.base64;

function read(topic, partition, query) {
  return getEvents(path`/v1/topics/${topic}/partitions/${partition}/events`, { max: pageSize, max_bytes: maxPartitionChars, ...query });
}

/** Narrows each range to what arrived at or after a time. @param {string} topic @param {Bounds[]} ranges */
export function since(topic, ranges, time) {
  return mapFew(ranges, async (range) => {
    const { events } = await read(topic, range.partition, { time, max: 1 });
    return { ...range, start: events[0]?.offset ?? range.end };
  });
}

// Both directions return a range's first events in their order, and the range that is left after them.
async function forward(topic, range) {
  const { events, next } = await read(topic, range.partition, { offset: range.start });
  return { events, rest: { ...range, start: next > range.start ? next : range.end } };
}

// The API reads forward only, and compaction leaves offsets unused, so ever wider windows are tried.
async function backward(topic, range) {
  const events = [];
  let end = range.end, chars = 0;
  for (let i = 0; i < maxReadsBack && end > range.start && events.length < pageSize; i++) {
    const start = Math.max(range.start, end - pageSize * 4 ** i);
    const window = await lastOf(topic, range.partition, start, end);
    events.push(...window.events.reverse());
    end = window.start;
    chars += window.chars;
    if (end > start || chars > maxPartitionChars) break;
  }
  return { events, rest: { ...range, end } };
}

// Returns as many of the last events in [start, end) as fit a page, and the offset from which none is left out.
async function lastOf(topic, partition, start, end) {
  const events = [];
  let chars = 0;
  for (let offset = start; offset < end;) {
    const reply = await read(topic, partition, { offset, max: Math.min(end - offset, 1000) });
    for (const event of reply.events.filter((e) => e.offset < end)) {
      events.push(event);
      chars += content(event).length;
      while (events.length > pageSize || (chars > maxPartitionChars && events.length > 1)) {
        const dropped = events.shift();
        chars -= content(dropped).length;
        start = dropped.offset + 1;
      }
    }
    if (reply.next <= offset) break; // an open transaction holds the rest back
    offset = reply.next;
  }
  return { events, start, chars };
}

/**
 * Reads a page from one end of the ranges. Passing `rest` back gives the next page, until it is empty.
 * @param {string} topic
 * @param {Bounds[]} ranges
 * @param {boolean} newestFirst
 * @returns {Promise<{events: Event[], rest: Bounds[]}>}
 */
export async function readPage(topic, ranges, newestFirst) {
  const filled = (range) => range.start < range.end;
  const parts = await mapFew(ranges.filter(filled), (range) => (newestFirst ? backward : forward)(topic, range));
  const precedes = (a, b) => (Date.parse(a.received) - Date.parse(b.received)) * (newestFirst ? -1 : 1) < 0;
  const events = [];
  while (events.length < pageSize) {
    const waiting = parts.filter((part) => part.events.length > 0);
    if (waiting.length === 0) break;
    const first = waiting.reduce((best, part) => (precedes(part.events[0], best.events[0]) ? part : best));
    events.push(first.events.shift());
    if (first.events.length === 0 && filled(first.rest)) break; // its unread events may come next
  }
  const rest = parts.map(({ events: [unshown], rest: range }) => {
    if (!unshown) return range;
    return newestFirst ? { ...range, end: unshown.offset + 1 } : { ...range, start: unshown.offset };
  });
  return { events, rest: rest.filter(filled) };
}
