// The dialogs that create a job and change its definition. The text is sent as it
// was typed, so that the line numbers in a refusal are the user's.

import { call, get, list } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { excerpt, visible } from '../lib/format.js';
import { jobAddress, jobRoute } from '../lib/jobs.js';
import { field, formDialog, input, select, toast } from './forms.js';
import { notice } from './parts.js';

/** @typedef {{label: string, hint: string, definition: object}} Template */

const hidden = /\bxxxxx\b/;

function editor(definition, hint, key) {
  const text = visible(JSON.stringify(definition, null, 2));
  return h('div.wide', field('Definition', h('textarea', { key, name: 'definition', rows: 16, required: true, spellcheck: 'false' }, text), hint));
}

/** Lists the place and text of each value that hides a secret. As in the API, a list's elements go by their names. */
function secretsIn(value, place = []) {
  if (typeof value === 'string') return hidden.test(value) ? [[place.join('.'), value]] : [];
  return Object.entries(value ?? {}).flatMap(([name, part]) => secretsIn(part, [...place, Array.isArray(value) ? part?.name ?? name : name]));
}

// The API keeps a secret only if its whole value comes back as it was shown. Otherwise it would store the x's.
function checkSecrets(text, shown) {
  let typed;
  try {
    typed = JSON.parse(text);
  } catch {
    return; // the API says on which line
  }
  const kept = new Map(secretsIn(shown));
  const [place] = secretsIn(typed).find(([at, value]) => kept.get(at) !== value) ?? [];
  if (place) throw new Error(`${excerpt(place)} is new or has changed, so its xxxxx stands for no secret. Type the secret in its place.`);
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
      checkSecrets(definition, {});
      if ((await list(family)).some((other) => other.name === job.name)) throw new Error(`The ${noun} ${job.name} exists already.`);
      await call('PUT', jobRoute(job), undefined, { body: definition });
      toast(`Created ${job.name}.`);
      location.hash = jobAddress(job);
    },
  });
}

/** @param {import('../lib/types.js').Visit} visit @param {import('../lib/types.js').Job} job @param {string} [caution] */
export function definitionDialog(visit, job, caution) {
  formDialog({
    title: `Configure ${job.name}`,
    verb: 'Save',
    fields: () => [
      job.declared && h('div.wide', notice('warn', 'The configuration file defines this job, and undoes a change at the next start or reload.')),
      editor(job.definition, ['A value with xxxxx in it keeps its secret if it is left as it is. ', caution]),
    ],
    async action({ definition }) {
      checkSecrets(definition, job.definition);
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
function same(a, b) {
  if (!(a instanceof Object && b instanceof Object)) return a === b;
  return Object.keys({ ...a, ...b }).every((name) => same(a[name], b[name]));
}
