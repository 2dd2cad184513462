// How each kind of connector is shown, and the definitions from which a new one starts.

import { path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, count, excerpt, plural } from '../lib/format.js';
import { deadLettersOf } from './jobs.js';
import { badge, card, commas, empty, groupLink, notice, table, topicLink, when } from './parts.js';

/** @typedef {import('../lib/dom.js').View} View */
/**
 * Settings and progress are the kind's sections of a connector's definition and description.
 * @typedef {object} Kind
 * @property {string} label
 * @property {(settings: object) => View} about
 * @property {(progress: object) => boolean} [measured] false while the progress is still blank
 * @property {(progress: object, settings: object, name: string) => [string, View, View?][]} figures
 * @property {(progress: object, settings: object) => View} [details]
 * @property {import('./jobform.js').Template[]} templates
 */

const texts = (list) => excerpt(list.join(', '));
const topics = (settings) => commas(settings.topics.map(topicLink));
const stateBadge = ({ state }) => badge({ copying: 'good', following: 'good', held: 'warn', failed: 'bad' }[state] ?? 'plain', state);
const note = ['Note', (part) => excerpt(part.problem ?? part.notice ?? '', 2000), 'prose'];
const remote = ({ weir, kafka }) => (weir ? excerpt(weir) : `Kafka at ${texts(kafka)}`);
const deadLetters = (progress, name) => ['Dead letters', deadLettersOf(`connector.${name}`, progress.dead_letters)];

/** @type {Kind} */
const mirror = {
  label: 'Mirror',
  about: (s) => `Copies ${texts(s.topics)} ${s.from ? 'from' : 'to'} ${remote(s.from ?? s.to)}`,
  measured: (p) => Boolean(p.measured_at),
  figures: (p) => [['Held partitions', count(p.held)], ['Measured', when(p.measured_at) ?? 'Not yet']],
  details: (p, { from }) => [
    card('Topics', p.topics?.length > 0 ? table([
      ['Source', (t) => (from ? excerpt(t.source) : topicLink(t.source)), 'short'], ['Copy', (t) => (from ? topicLink(t.copy) : excerpt(t.copy)), 'short'],
      ['State', stateBadge, 'tight'], ['Lag', (t) => count(t.lag), 'number'], ['Events', (t) => count(t.events), 'number'], note,
    ], p.topics, { key: (t) => t.source }) : empty('No topic matches yet')),
    p.groups?.length > 0 && card('Groups', table([
      ['Group', (g) => (from ? groupLink(g.name) : excerpt(g.name)), 'short'], ['State', stateBadge, 'tight'], note,
    ], p.groups, { key: (g) => g.name })),
  ],
  templates: [{
    label: 'Mirror from another Weir', hint: 'Leave the token empty if that Weir asks for none. "groups" lists those whose offsets follow.',
    definition: { from: { weir: 'https://primary.example.com', token: '' }, topics: ['orders'], groups: [] },
  }, {
    label: 'Mirror to Kafka', hint: '"from" in place of "to" copies the other way. Beside "kafka" go "sasl" and "tls".',
    definition: { to: { kafka: ['kafka.example.com:9092'] }, topics: ['orders'], groups: [] },
  }],
};

/** @type {Kind} */
const file = {
  label: 'File source',
  about: (s) => [`Follows ${texts(s.paths)} into `, topicLink(s.topic)],
  figures: (p, s, name) => [
    ['Files', count(p.following), `${bytes(p.pending_bytes)} to read`],
    ['Dead letters', p.dead_letters > 0 ? h('a', { href: path`#/topics/${s.dead_letter ?? `connector.${name}.dead`}` }, count(p.dead_letters)) : count(p.dead_letters)],
  ],
  details: (p) => card(p.following > p.files?.length ? `${count(p.files.length)} of the files` : 'Files', p.files?.length > 0 ? table([
    ['Path', (f) => excerpt(f.path), 'mono prose'], ['Read', (f) => bytes(f.position), 'number'], ['Size', (f) => bytes(f.size), 'number'],
    ['Progress', (f) => h('progress', { max: f.size || 1, value: f.size ? f.position : 1, 'aria-label': 'Share that has been read' }), 'optional'], note,
  ], p.files) : empty('No file matches yet')),
  templates: [{
    label: 'File source', hint: 'The files must be in a directory that --file-allow names. The format is text or ndjson.',
    definition: { paths: ['/var/log/shop/*.log'], topic: 'shop.log', format: 'text' },
  }],
};

/** @type {Kind} */
const postgres = {
  label: 'Postgres sink',
  about: (s) => [s.mode === 'append' ? 'Appends ' : 'Applies the changes in ', topics(s), ` to the table ${excerpt(s.table)}`],
  figures: (p, _, name) => [deadLetters(p, name)],
  details: (p) => p.ignored_fields?.length > 0 && notice('warn', `The table has no column for these fields, so they are not stored: ${texts(p.ignored_fields)}`),
  templates: [{
    label: 'Postgres sink', hint: 'The table must exist. The mode "changes" applies change events by key, and "append" adds a row for each event.',
    definition: { topics: ['orders'], url: 'postgres://user:password@db.example.com/shop', table: 'public.orders', mode: 'changes' },
  }],
};

/** @type {Kind} */
const archive = {
  label: 'Archive sink',
  about: (s) => ['Keeps ', topics(s), ` as ${s.format === 'ndjson' ? 'NDJSON' : 'Parquet'} in ${excerpt(s.directory)}`],
  figures: (p, _, name) => [['Closed files', count(p.files), `${plural(p.staged, 'event')} in open ones`], deadLetters(p, name)],
  details: (p) => p.last_file && card('Latest file', h('pre', excerpt(p.last_file, 2000))),
  templates: [{
    label: 'Archive sink', hint: 'The directory must be within one that --archive-allow names. The format is parquet or ndjson.',
    definition: { topics: ['orders'], directory: '/srv/archive', format: 'parquet', max_age: '5m' },
  }],
};

/** @type {Kind} */
const search = {
  label: 'Search sink',
  about: (s) => ['Indexes ', topics(s), ` in ${excerpt(s.index)} at ${excerpt(s.url)}`],
  figures: (p, _, name) => [['Stale writes', count(p.stale), 'The index had a later version'], deadLetters(p, name)],
  templates: [{
    label: 'Search sink', hint: 'For Elasticsearch or OpenSearch. The mode "changes" indexes the rows in change events. "api_key" can replace the login.',
    definition: { topics: ['orders'], url: 'https://search.example.com:9200', index: 'orders', mode: 'values', user: '', password: '' },
  }],
};

const kinds = { mirror, file, postgres, archive, search };

/** A kind that a newer Weir stored shows only what all kinds have. @returns {Kind} */
export const kindOf = ({ kind }) => kinds[kind] ?? { label: 'Unknown', about: () => null, figures: () => [], templates: [] };

export const templates = Object.entries(kinds).flatMap(([section, kind]) =>
  kind.templates.map((template) => ({ ...template, definition: { [section]: template.definition } })));
