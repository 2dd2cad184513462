// The dialog that publishes one event.

import { call, path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { field, formDialog, input, select, toast } from './forms.js';

function parseHeaders(text) {
  const headers = Object.create(null);
  text.split('\n').forEach((line, i) => {
    if (!line.trim()) return;
    const colon = line.indexOf(':');
    if (colon < 1) throw new Error(`Line ${i + 1} of the headers is not "name: value".`);
    (headers[line.slice(0, colon).trim()] ??= []).push(line.slice(colon + 1).trim());
  });
  return headers;
}

// A JSON value is checked and then sent as it was typed, so that its numbers keep their digits.
function encode({ format, content, key, type, id, partition, headers }) {
  const event = { headers: parseHeaders(headers), key: key || undefined, type: type || undefined, id: id || undefined };
  if (partition) event.partition = Number(partition);
  if (format !== 'value') return JSON.stringify({ ...event, [format]: format === 'base64' ? content.replace(/\s/g, '') : content });
  try {
    JSON.parse(content);
  } catch (error) {
    throw new Error(`The value is not JSON: ${error.message}. Correct it, or choose the format Text.`);
  }
  return `${JSON.stringify(event).slice(0, -1)},"value":${content}}`;
}

/** @param {string} topic @param {() => void} published */
export function publishDialog(topic, published) {
  // Pressing Publish again after a lost reply repeats the key, and so stores nothing twice.
  const headers = { 'Idempotency-Key': crypto.getRandomValues(new Uint32Array(4)).join('-') };
  formDialog({
    title: `Publish to ${topic}`,
    verb: 'Publish',
    fields: () => [
      h('div.wide', field('Value', h('textarea', { name: 'content', rows: 7, spellcheck: 'false', placeholder: '{"total": 10.50}' }))),
      select('Format', 'format', [['value', 'JSON'], ['text', 'Text'], ['base64', 'Base64']]),
      input('Key', 'key', { placeholder: 'None' }),
      input('Type', 'type', { placeholder: 'None' }),
      input('Id', 'id', { placeholder: 'Assigned by Weir' }),
      input('Partition', 'partition', { type: 'number', min: 0, placeholder: 'Chosen by the key' }),
      field('Headers', h('textarea', { name: 'headers', rows: 2, spellcheck: 'false', placeholder: 'name: value' })),
    ],
    async action(values) {
      const { results: [stored] } = await call('POST', path`/v1/topics/${topic}/events`, undefined, { body: encode(values), headers });
      toast(`${stored.duplicate ? 'Already stored in' : 'Published to'} partition ${stored.partition} at offset ${stored.offset}.`);
      published();
    },
  });
}
