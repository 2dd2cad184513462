// Events as rows, and one event in full.

import { path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, excerpt, instant, none, visible } from '../lib/format.js';
import { layOut } from '../lib/json.js';
import { content } from '../lib/reader.js';
import { copyButton, openDialog } from './forms.js';
import { badge, facts, notice, table } from './parts.js';

/** @typedef {import('../lib/types.js').Event} Event */

const maxShownChars = 64 << 10;

const keyOf = (event) => event.key ?? (event.key_base64 === undefined ? undefined : `base64:${event.key_base64}`);
export const positionOf = (event) => `${event.partition}/${event.offset}`;

/** @param {import('../lib/types.js').Header|import('../lib/types.js').Header[]} header */
export function headerText(header) {
  if (Array.isArray(header)) return header.map(headerText).join('\n');
  return header?.base64 === undefined ? String(header) : `base64:${header.base64}`;
}

function preview(event) {
  if (event.value === 'null') return badge('plain', 'tombstone');
  return [event.base64 !== undefined && [badge('plain', 'base64'), ' '], excerpt(content(event))];
}

// The row handles the click. The button is there for the keyboard.
function opener(event) {
  const [date, time] = instant(event.received).split(' ');
  return h('button.link', { type: 'button', title: 'Show this event' }, h('span.optional', `${date} `), time);
}

export const columns = {
  received: ['Received', opener, 'tight'],
  partition: ['Partition', (e) => e.partition, 'number tight optional'],
  offset: ['Offset', (e) => e.offset, 'number tight optional'],
  key: ['Key', (e) => excerpt(keyOf(e) ?? none), 'mono short'],
  type: ['Type', (e) => excerpt(e.type ?? none), 'short optional'],
  value: ['Value', preview, 'mono fill'],
};

/** @param {Event[]} events */
export function eventTable(events, shown = Object.values(columns)) {
  return table(shown, events, { key: positionOf, onclick: showEvent });
}

/** Shows JSON text indented and coloured. */
export function jsonBlock(text) {
  return h('pre', layOut(text).map((piece) => (piece.kind ? h('span', { class: `json-${piece.kind}` }, visible(piece.text)) : piece.text)));
}

/** @param {Event} event */
export function showEvent(event) {
  const text = content(event);
  const format = event.value !== undefined ? 'JSON' : event.text !== undefined ? 'text' : 'base64';
  const size = format === 'base64' ? atob(text).length : new Blob([text]).size;
  const whole = text.length <= maxShownChars;
  const headers = Object.entries(event.headers ?? {});
  const code = (value) => value !== undefined && h('code', excerpt(value, maxShownChars)) || null;
  const address = `${path`#/topics/${event.topic}`}?partition=${event.partition}&offset=${event.offset}`;
  openDialog('Event', () => h('div.details',
    facts([
      ['Position', h('a', { href: address }, `${event.topic}, partition ${event.partition}, offset ${event.offset}`)],
      ['Id', code(event.id)], ['Key', code(keyOf(event))], ['Type', code(event.type)],
      ['Time', code(event.time)], ['Received', code(event.received)],
    ]),
    headers.length > 0 && [h('h3', 'Headers'), facts(headers.map(([name, value]) => [excerpt(name), code(headerText(value))]))],
    h('div.row.apart', h('h3', 'Value ', h('span.muted', `${format}, ${bytes(size)}`)), copyButton('Copy value', text)),
    !whole && notice('info', 'Only the beginning is shown. A copy has all of it.'),
    whole && format === 'JSON' ? jsonBlock(text) : h('pre', excerpt(text, maxShownChars))), 'drawer');
}
