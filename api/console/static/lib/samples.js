// The server keeps no history, so rates and charts come from comparing its replies over time.

import { get, mapFew, optional, path } from './api.js';

/** @typedef {{time: number, value: number}} Point */
/** @typedef {import('./types.js').Topic & {end: number, events: number, rate?: number, at: number, history: Point[]}} TopicSample */
/** @typedef {import('./types.js').Group & {history: Point[]}} GroupSample */

const historyMs = 5 * 60_000;
const maxRemembered = 500;
const minRateIntervalMs = 500;

/** @type {Map<string, TopicSample>} */
const topics = new Map();
/** @type {Map<string, GroupSample>} */
const groups = new Map();

export const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);

/** Returns the recent part of a history, with a new point. @param {Point[]} history @param {number} value */
export function extend(history, value) {
  const time = Date.now();
  return [...history.filter((point) => point.time > time - historyMs), { time, value }];
}

function remember(samples, sample) {
  samples.delete(sample.name);
  samples.set(sample.name, sample);
  if (samples.size > maxRemembered) samples.delete(samples.keys().next().value);
  return sample;
}

/** @returns {Promise<TopicSample>} */
export async function sampleTopic(name) {
  const topic = await get(path`/v1/topics/${name}`);
  const now = { end: sum(topic.offsets, (p) => p.end), at: performance.now(), history: [] };
  const before = topics.get(name);
  if (before && before.end <= now.end) {
    if (now.at - before.at < minRateIntervalMs) {
      Object.assign(now, { end: before.end, at: before.at, rate: before.rate, history: before.history });
    } else {
      now.rate = (now.end - before.end) * 1000 / (now.at - before.at);
      now.history = extend(before.history, now.rate);
    }
  }
  return remember(topics, { ...topic, ...now, events: sum(topic.offsets, (p) => p.end - p.start) });
}

/** @returns {Promise<GroupSample>} */
export async function sampleGroup(name) {
  const group = await get(path`/v1/groups/${name}`);
  return remember(groups, { ...group, history: extend(groups.get(name)?.history ?? [], group.lag) });
}

/** Samples each of the listed, leaving out those that have gone or that the token may not read. */
export async function sampleAll(listed, sample) {
  return (await mapFew(listed, ({ name }) => optional(sample(name)))).filter(Boolean);
}

export const lastTopicSample = (name) => topics.get(name);
export const lastGroupSample = (name) => groups.get(name);
