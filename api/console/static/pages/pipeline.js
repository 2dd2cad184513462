import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, count } from '../lib/format.js';
import { jobRoute, listJobs } from '../lib/jobs.js';
import { jsonBlock } from '../ui/events.js';
import { formDialog, openDialog, toast } from '../ui/forms.js';
import { deadLettersOf, jobControls, jobLink, lastError } from '../ui/jobs.js';
import { button, card, empty, facts, heading, jobBadge, notice, topicLink, when } from '../ui/parts.js';
import { enricherDialog, windowWarnings } from './enricher.js';

/** @typedef {import('../lib/types.js').Job} Job */

const names = (parts) => parts?.map((part) => part.name).join(', ');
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
    title: 'Enrichers', about: 'Join rows, and count in windows',
    facts: (job) => [
      ...flow(job), ['Joins', names(job.definition.joins)], ['Windows', names(job.definition.windows)], ['Lag', count(job.lag)],
      ['Enriched', count(job.enriched)], ['Dropped', count(job.dropped)], ['Dead letters', deadLettersOf(`enricher.${job.name}`, job.dead_lettered)],
    ],
  },
  alerts: {
    title: 'Alert rules', about: 'Compare amounts with thresholds',
    facts: (job) => [
      ...flow(job), ['Lag', count(job.lag)], ['Alerts', count(job.alerts)], ['Duplicates', count(job.duplicates)],
      ['No threshold', count(job.without_threshold)],
      ['Dead letters', deadLettersOf(`alerts.${job.name}`, job.dead_letters)],
    ],
  },
};

function snapshotProgress({ table, tables, tables_done: done, rows, estimated_rows: estimate }) {
  const known = estimate > 0 && estimate >= rows;
  return h('label.field',
    h('span', `Snapshot of ${table}, table ${Math.min(done + 1, tables)} of ${tables}`),
    h('progress', known ? { max: estimate, value: rows } : {}),
    h('small', known ? `${count(rows)} of about ${count(estimate)} rows` : `${count(rows)} rows`));
}

/** @param {import('../lib/types.js').Visit} visit @param {Job} job */
function jobCard(visit, job) {
  const isEnricher = job.family === 'enrichers';
  const snapshot = () => formDialog({
    title: `Snapshot ${job.name}`,
    verb: 'Start snapshot',
    fields: () => h('p.wide', 'Reads every table again and publishes each row once more. Large tables take time and disk.'),
    async action() {
      await call('POST', `${jobRoute(job)}/snapshot`, {});
      toast('Snapshot requested.');
      visit.refresh();
    },
  });
  return h('article.card.job', { key: job.name, class: job.state, 'aria-label': job.name },
    h('header', h('h3', isEnricher ? jobLink(job) : job.name), jobBadge(job)),
    lastError(job),
    isEnricher && windowWarnings(job),
    job.missed && notice('warn', `Changes from ${job.missed.from_lsn} to ${job.missed.to_lsn} were lost with a replication slot.`),
    job.snapshot && snapshotProgress(job.snapshot),
    facts([...stages[job.family].facts(job), ['State changed', when(job.since)], job.declared && ['Defined in', 'The configuration file']]),
    h('footer',
      jobControls(visit, job),
      job.family === 'sources' && button('Snapshot', snapshot),
      button('Definition', () => openDialog(job.name, () => h('div.details', jsonBlock(JSON.stringify(job.definition))), 'drawer'))));
}

/** @param {import('../lib/types.js').Visit} visit @returns {import('../lib/types.js').Page} */
export function pipelinePage(visit) {
  let jobs;
  const stage = ([family, { title, about }]) => {
    const own = jobs.filter((job) => job.family === family);
    return h('section.stack', h('header', h('h2', title), h('p.muted', about)),
      own.length > 0 ? own.map((job) => jobCard(visit, job)) : card(null, empty('None')));
  };
  return {
    title: 'Pipeline',
    async load() {
      jobs = await listJobs(Object.keys(stages));
    },
    view: () => [
      heading('Pipeline', { about: 'From a database change to an alert', actions: button('Create enricher', enricherDialog) }),
      jobs.length > 0 ? h('div.stages', Object.entries(stages).map(stage)) : card(null, empty('No jobs yet',
        'Declare sources, enrichers and alert rules in weir.yaml or through the API. To see a whole pipeline at work:', h('pre', 'weir demo'))),
    ],
  };
}
