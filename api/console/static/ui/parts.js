// The small pieces that every page is made of.

import { path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { dateTime, relative } from '../lib/format.js';

/** @typedef {import('../lib/dom.js').View} View */
/** @typedef {'good'|'warn'|'bad'|'info'|'plain'} Tone */

export function heading(title, { parent, status, about, actions } = {}) {
  return h('header.heading',
    h('div',
      parent && h('a.parent', { href: `#/${parent.toLowerCase()}` }, `‹ ${parent}`),
      h('div.row', h('h1', title), status),
      about && h('p.muted', about)),
    h('div.row', actions));
}

export function card(title, body, actions) {
  return h('section.card', (title || actions) && h('header', title && h('h2', title), actions && h('div.row', actions)), body);
}

/** @param {[string, View, View?][]} figures a label, a value and a note each */
export function stats(figures) {
  return h('dl.stats', figures.map(([label, value, note]) => h('div.card', h('dt', label), h('dd', value, note && h('small', note)))));
}

/** @param {([string, View]|false)[]} pairs those without a value are left out */
export function facts(pairs) {
  return h('dl.facts', pairs.map((pair) => pair && (pair[1] ?? '') !== '' && [h('dt', pair[0]), h('dd', pair[1])]));
}

/**
 * @template Row
 * @param {[string, (row: Row) => View, string?][]} columns a title, a cell and the cells' classes each
 * @param {Row[]} rows
 * @param {{key?: (row: Row) => string, onclick?: (row: Row) => void}} options
 */
export function table(columns, rows, { key, onclick } = {}) {
  const open = (row) => (click) => {
    if (click.target.closest('button') || getSelection().isCollapsed) onclick(row);
  };
  return h('div.scroll', h('table',
    h('thead', h('tr', columns.map(([title, , classes]) => h('th', { scope: 'col', class: classes }, title)))),
    h('tbody', rows.map((row) => h('tr', { key: key?.(row), class: onclick && 'opens', onclick: onclick && open(row) },
      columns.map(([, cell, classes]) => h('td', { class: classes }, cell(row))))))));
}

/** @param {[string, string][]} choices the `tab` parameter and the label of each */
export function tabs(base, choices, current) {
  return h('nav.tabs', { 'aria-label': 'Sections' }, choices.map(([id, label]) =>
    h('a', { href: `${base}?tab=${id}`, 'aria-current': id === current && 'page' }, label)));
}

/** @param {Tone} tone */
export const badge = (tone, text) => h('span.badge', { class: tone }, text);
/** @param {Tone} tone */
export const notice = (tone, ...content) => h('div.notice', { class: tone, role: tone === 'bad' ? 'alert' : 'status' }, content);
export const empty = (title, ...advice) => h('div.empty', h('strong', title), advice.map((line) => (line?.tag ? line : line && h('p', line))));
export const button = (label, onclick, props) => h('button', { type: 'button', onclick, ...props }, label);
export const when = (time) => time && h('time', { datetime: time, title: dateTime(time) }, relative(time));
export const topicLink = (name) => h('a', { href: path`#/topics/${name}` }, name);
export const groupLink = (name) => h('a', { href: path`#/groups/${name}` }, name);
export const commas = (views) => views.map((view, i) => [i > 0 && ', ', view]);

/** @param {import('../lib/tail.js').Tail} tail */
export const tailBadge = (tail) => badge({ live: 'good', stopped: 'bad' }[tail.state] ?? 'warn', tail.state);

/** @param {import('../lib/types.js').Job} job */
export function jobBadge({ state }) {
  return badge({ streaming: 'good', retrying: 'warn', failed: 'bad', paused: 'plain' }[state] ?? 'info', state);
}

/** @param {import('../lib/types.js').Group} group */
export const kafkaBadge = (group) => group.kafka && badge('plain', 'Kafka clients');

/** @param {import('../lib/types.js').Group} group */
export function groupBadge(group) {
  if (group.paused) return badge('plain', 'paused');
  if (group.blocked?.length) return badge('warn', 'blocked');
  if (group.lag === 0) return badge('good', 'caught up');
  if (group.kafka) return badge('info', 'behind');
  return group.leases?.length || group.members?.length || group.push ? badge('info', 'consuming') : badge('plain', 'no consumer');
}
