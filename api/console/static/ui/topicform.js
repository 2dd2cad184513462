// The dialog that creates a topic or changes its settings.

import { call, path, topicListed } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { exactBytes } from '../lib/format.js';
import { changed, formDialog, input, select, toast } from './forms.js';

const sizes = ['retention_bytes', 'max_event_bytes', 'segment_bytes'];

function typed([name, text]) {
  if (name === 'compact') return [name, text === 'true'];
  const numeric = name === 'partitions' || (sizes.includes(name) && /^\d+$/.test(text));
  return [name, numeric ? Number(text) : text.trim()];
}

/** @param {import('../lib/types.js').Visit} visit @param {import('../lib/types.js').Topic} [topic] */
export function topicDialog(visit, topic) {
  const initial = topic ? { ...topic, ...Object.fromEntries(sizes.map((name) => [name, exactBytes(topic[name])])) } : {};
  const setting = (label, name, hint, props) =>
    input(label, name, { value: initial[name], placeholder: 'Default', required: Boolean(topic), hint, ...props });
  const choice = (label, name, choices, hint) =>
    select(label, name, topic ? choices : [['', 'Default'], ...choices], { value: String(initial[name] ?? ''), hint });
  formDialog({
    title: topic ? `Configure ${topic.name}` : 'Create topic',
    verb: topic ? 'Save' : 'Create',
    fields: () => [
      !topic && h('div.wide', input('Name', 'name', { required: true, hint: 'Letters, digits, dots, underscores and hyphens' })),
      setting('Partitions', 'partitions', 'Can only grow, which moves keys', { type: 'number', min: topic?.partitions ?? 1 }),
      setting('Retention', 'retention', 'Such as 12h, 7d or forever'),
      setting('Size limit of a partition', 'retention_bytes', 'Such as 10GiB; 0 for none'),
      setting('Deduplication window', 'dedup_window', 'How long a repeated id is recognised'),
      setting('Largest event', 'max_event_bytes'),
      setting('Segment size', 'segment_bytes'),
      choice('Compression', 'compression', ['none', 'gzip', 'snappy', 'lz4', 'zstd']),
      choice('Compaction', 'compact', [['false', 'Keep every event'], ['true', "Keep each key's latest"]]),
    ],
    async action({ name = topic.name, ...values }) {
      name = name.trim();
      if (!topic && await topicListed(name)) throw new Error(`The topic ${name} exists already.`);
      await call('PUT', path`/v1/topics/${name}`, Object.fromEntries(Object.entries(changed(values, initial)).map(typed)));
      toast(topic ? 'Settings saved.' : `Created ${name}.`);
      if (topic) visit.refresh();
      else location.hash = path`#/topics/${name}`;
    },
  });
}
