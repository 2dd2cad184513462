// Where jobs are, in the API and in the console.

import { list, path } from './api.js';

/** @typedef {import('./types.js').Job} Job */

/** @param {Job['family'][]} families @returns {Promise<Job[]>} */
export async function listJobs(families) {
  const lists = await Promise.all(families.map(async (family) => (await list(family)).map((job) => ({ ...job, family }))));
  return lists.flat();
}

export const jobRoute = ({ family, name }) => path`/v1/${family}/${name}`;
export const troubled = ({ state }) => state === 'failed' || state === 'retrying';

/** The address of the page that says most about a job. */
export function jobAddress({ family, name }) {
  return { connectors: path`#/connectors/${name}`, enrichers: path`#/pipeline/${name}` }[family] ?? '#/pipeline';
}
