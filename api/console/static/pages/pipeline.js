import { call, list, path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, count, visible } from '../lib/format.js';
import { jsonBlock } from '../ui/events.js';
import { attempt, formDialog, openDialog, toast } from '../ui/forms.js';
import { button, card, empty, facts, heading, jobBadge, notice, topicLink, when } from '../ui/parts.js';

/** @typedef {import('../lib/types.js').Job & {kind: 'sources'|'enrichers'|'alerts'}} Job */

const flow = ({ definition }) => [['Reads', topicLink(definition.input)], ['Writes', topicLink(definition.output ?? 'alerts')]];

const stages = {
  sources: {
    title: 'Sources', about: 'Capture changes from Postgres',
    facts: (job) => [
      ['Reads', job.definition.tables?.join(', ') || `publication ${job.definition.publication}`],
      ['Writes', job.definition.topic ? topicLink(job.definition.topic) : 'A topic for each table'],
      ['Lag', `${job.lag}, ${bytes(job.lag_bytes)}`], ['Captured', count(job.events)], ['Retained WAL', bytes(job.retained_wal_bytes)],
    ],
  },
  enrichers: {
    title: 'Enrichers', about: 'Join rows to each event',
    facts: (job) => [
      ...flow(job), ['Joins', job.definition.joins?.map((join) => join.name).join(', ')], ['Lag', count(job.lag)],
      ['Enriched', count(job.enriched)], ['Dropped', count(job.dropped)], ['Dead letters', count(job.dead_lettered)],
    ],
  },
  alerts: {
    title: 'Alert rules', about: 'Compare amounts with thresholds',
    facts: (job) => [
      ...flow(job), ['Lag', count(job.lag)], ['Alerts', count(job.alerts)], ['Duplicates', count(job.duplicates)],
      ['No threshold', count(job.without_threshold)],
      ['Dead letters', h('a', { href: `${path`#/groups/alerts.${job.name}`}?tab=dead` }, count(job.dead_letters))],
    ],
  },
};

/** @returns {Promise<Job[]>} */
export async function listJobs() {
  const lists = await Promise.all(Object.keys(stages).map(async (kind) => (await list(kind)).map((job) => ({ ...job, kind }))));
  return lists.flat();
}

function snapshotProgress({ table, tables, tables_done: done, rows, estimated_rows: estimate }) {
  const known = estimate > 0 && estimate >= rows;
  return h('label.field',
    h('span', `Snapshot of ${table}, table ${Math.min(done + 1, tables)} of ${tables}`),
    h('progress', known ? { max: estimate, value: rows } : {}),
    h('small', known ? `${count(rows)} of about ${count(estimate)} rows` : `${count(rows)} rows`));
}

/** @param {import('../lib/types.js').Visit} visit @param {Job} job */
function jobCard(visit, job) {
  const route = path`/v1/${job.kind}/${job.name}`;
  const paused = job.state === 'paused', troubled = job.state === 'failed' || job.state === 'retrying';
  const snapshot = () => formDialog({
    title: `Snapshot ${job.name}`,
    verb: 'Start snapshot',
    fields: () => h('p.wide', 'Reads every table again and publishes each row once more. Large tables take time and disk.'),
    async action() {
      await call('POST', `${route}/snapshot`, {});
      toast('Snapshot requested.');
      visit.refresh();
    },
  });
  return h('article.card.job', { key: job.name, class: job.state, 'aria-label': job.name },
    h('header', h('h3', job.name), jobBadge(job)),
    job.last_error && notice(troubled ? 'bad' : 'plain', h('b', troubled ? 'Error ' : 'Last error ', when(job.last_error_at)), h('p', visible(job.last_error))),
    job.missed && notice('warn', `Changes from ${job.missed.from_lsn} to ${job.missed.to_lsn} were lost with a replication slot.`),
    job.snapshot && snapshotProgress(job.snapshot),
    facts([...stages[job.kind].facts(job), ['State changed', when(job.since)], job.declared && ['Defined in', 'The configuration file']]),
    h('footer',
      troubled && button('Retry now', () => attempt(visit, call('POST', `${route}/retry`), `Retrying ${job.name}.`), { class: 'primary' }),
      button(paused ? 'Resume' : 'Pause', () => attempt(visit, call('PUT', route, { paused: !paused }), `${paused ? 'Resumed' : 'Paused'} ${job.name}.`)),
      job.kind === 'sources' && button('Snapshot', snapshot),
      button('Definition', () => openDialog(job.name, () => h('div.details', jsonBlock(JSON.stringify(job.definition))), 'drawer'))));
}

/** @param {import('../lib/types.js').Visit} visit @returns {import('../lib/types.js').Page} */
export function pipelinePage(visit) {
  let jobs;
  const stage = ([kind, { title, about }]) => {
    const own = jobs.filter((job) => job.kind === kind);
    return h('section.stack', h('header', h('h2', title), h('p.muted', about)),
      own.length > 0 ? own.map((job) => jobCard(visit, job)) : card(null, empty('None')));
  };
  return {
    title: 'Pipeline',
    async load() {
      jobs = await listJobs();
    },
    view: () => [
      heading('Pipeline', { about: 'From a database change to an alert' }),
      jobs.length > 0 ? h('div.stages', Object.entries(stages).map(stage)) : card(null, empty('No jobs yet',
        'Declare sources, enrichers and alert rules in weir.yaml or through the API. To see a whole pipeline at work:', h('pre', 'weir demo'))),
    ],
  };
}
