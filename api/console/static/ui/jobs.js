// What sources, enrichers, alert rules and connectors have in common.

import { call, get, optional, path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, visible } from '../lib/format.js';
import { jobAddress, jobRoute, troubled } from '../lib/jobs.js';
import { jsonBlock } from './events.js';
import { attempt, confirmDeletion, toast } from './forms.js';
import { definitionDialog } from './jobform.js';
import { button, card, empty, heading, jobBadge, notice, when } from './parts.js';

/** @typedef {import('../lib/types.js').Job} Job */
/** @typedef {import('../lib/types.js').Visit} Visit */

export const deadLettersOf = (group, n) => h('a', { href: `${path`#/groups/${group}`}?tab=dead` }, count(n));
export const jobLink = (job) => h('a', { href: jobAddress(job) }, job.name);

/** @param {Job} job */
export function lastError(job) {
  return job.last_error && notice(troubled(job) ? 'bad' : 'plain',
    h('b', troubled(job) ? 'Error ' : 'Last error ', when(job.last_error_at)), h('p', visible(job.last_error)));
}

/** @param {Visit} visit @param {Job} job */
export function jobControls(visit, job) {
  const paused = job.state === 'paused';
  return [
    troubled(job) && button('Retry now', () => attempt(visit, call('POST', `${jobRoute(job)}/retry`), `Retrying ${job.name}.`), { class: 'primary' }),
    button(paused ? 'Resume' : 'Pause', () => attempt(visit, call('PUT', jobRoute(job), { paused: !paused }), `${paused ? 'Resumed' : 'Paused'} ${job.name}.`)),
  ];
}

/**
 * The page of one job: its state and controls, then body, then its definition.
 * @param {Visit} visit
 * @param {object} page
 * @param {Job['family']} page.family
 * @param {string} page.noun
 * @param {string} page.parent the section that lists it
 * @param {(job: Job) => string} page.consequence of deleting it
 * @param {(before: object, after: object) => string|false} [page.lossOf] says what a change of its definition would destroy
 * @param {(job: Job) => import('../lib/dom.js').View} page.about
 * @param {(job: Job) => import('../lib/dom.js').View} page.body
 * @returns {import('../lib/types.js').Page}
 */
export function jobPage(visit, { family, noun, parent, consequence, lossOf, about, body }) {
  const { name } = visit, route = jobRoute({ family, name });
  let job;
  const remove = () => confirmDeletion(noun, name, [consequence(job), job.declared && ' The configuration file brings it back at the next start or reload.'], async () => {
    await call('DELETE', route);
    toast(`Deleted ${name}.`);
    location.hash = `#/${parent.toLowerCase()}`;
  });
  return {
    title: name,
    async load() {
      const found = await optional(get(route));
      job = found && { ...found, family };
    },
    view: () => (job ? [
      heading(name, {
        parent, status: jobBadge(job), about: about(job),
        actions: [jobControls(visit, job), button('Configure', () => definitionDialog(visit, job, lossOf)), button('Delete', remove, { class: 'danger' })],
      }),
      lastError(job),
      body(job),
      card('Definition', jsonBlock(JSON.stringify(job.definition))),
    ] : [heading(name, { parent }), card(null, empty(`No such ${noun}`))]),
  };
}
