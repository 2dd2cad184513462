// The dialogs that create a job and change its definition. The text is sent as it
// was typed, so that the line numbers in a refusal are the user's.

import { call, get, list } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { visible } from '../lib/format.js';
import { jobAddress, jobRoute } from '../lib/jobs.js';
import { field, formDialog, input, select, toast } from './forms.js';
import { notice } from './parts.js';

/** @typedef {{label: string, hint: string, definition: object}} Template */

function editor(definition, hint, key) {
  const text = visible(JSON.stringify(definition, null, 2));
  return h('div.wide', field('Definition', h('textarea', { key, name: 'definition', rows: 16, required: true, spellcheck: 'false' }, text), hint));
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return null; // the API says on which line
  }
}

/** @param {import('../lib/types.js').Job['family']} family @param {string} noun @param {Template[]} templates */
export function creationDialog(family, noun, templates) {
  formDialog({
    title: `Create ${noun}`,
    verb: 'Create',
    fields(values) {
      const { label, hint, definition } = templates.find((t) => t.label === values.template) ?? templates[0];
      return [
        input('Name', 'name', { required: true, hint: 'Letters, digits, dots, underscores and hyphens' }),
        select('Start from', 'template', templates.map((t) => t.label), { hint: 'Replaces the text below' }),
        editor(definition, hint, label),
      ];
    },
    async action({ name, definition }) {
      const job = { family, name: name.trim() };
      if ((await list(family)).some((other) => other.name === job.name)) throw new Error(`The ${noun} ${job.name} exists already.`);
      await call('PUT', jobRoute(job), undefined, { body: definition });
      toast(`Created ${job.name}.`);
      location.hash = jobAddress(job);
    },
  });
}

/**
 * @param {import('../lib/types.js').Visit} visit
 * @param {import('../lib/types.js').Job} job
 * @param {(before: object, after: object) => string|false} [lossOf] says what a change would destroy
 */
export function definitionDialog(visit, job, lossOf) {
  const loss = ({ definition }) => {
    const typed = parsed(definition);
    return typed && lossOf?.(job.definition, typed);
  };
  formDialog({
    title: `Configure ${job.name}`,
    verb: (values) => (loss(values) ? 'Discard that and save' : 'Save'),
    fields: (values) => [
      job.declared && h('div.wide', notice('warn', 'The configuration file defines this job, and undoes a change at the next start or reload.')),
      editor(job.definition, 'A value with xxxxx in it keeps its secret while it and its host are left as they are.'),
      loss(values) && h('div.wide', notice('warn', loss(values))),
    ],
    async action({ definition }) {
      if (!same((await get(jobRoute(job))).definition, job.definition)) {
        throw new Error(`${job.name} has been changed since this opened, and saving would undo that. Copy your text, and open it again.`);
      }
      await call('PUT', jobRoute(job), undefined, { body: definition });
      toast('Definition saved.');
      visit.refresh();
    },
  });
}

// The API gives the members of a map in any order.
export function same(a, b) {
  if (!(a instanceof Object && b instanceof Object)) return a === b;
  return Object.keys({ ...a, ...b }).every((name) => same(a[name], b[name]));
}
