// Requests to the public API, with the user's token.

import { parseEvents } from './json.js';

const tokenKey = 'weir.token';
const timeoutMs = 20_000;
const maxQuotaWaits = 5;

/** A refusal by the server, or with status 0 the lack of an answer. */
export class Problem extends Error {
  /** @param {number} status @param {string} code @param {string} detail */
  constructor(status, code, detail) {
    super(detail);
    this.status = status;
    this.code = code;
  }

  /** Whether Weir is down, as seen directly or through a proxy. */
  get unreachable() {
    return this.code === 'unreachable';
  }
}

/** The token lasts as long as the tab, and goes only into the Authorization header. */
export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (secret) => sessionStorage.setItem(tokenKey, secret),
  forget: () => sessionStorage.removeItem(tokenKey),
};

/** A template tag that escapes what is put into a path. */
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/**
 * Sends a request and returns its response, or throws a Problem.
 * @param {string} method
 * @param {string} route
 * @param {{query?: Object<string, *>, body?: string, headers?: Object<string, string>, signal?: AbortSignal}} options
 */
export async function send(method, route, { query = {}, body, headers = {}, signal = AbortSignal.timeout(timeoutMs) } = {}) {
  const search = String(new URLSearchParams(Object.entries(query).filter(([, value]) => (value ?? '') !== '')));
  if (token.get()) headers = { ...headers, Authorization: `Bearer ${token.get()}` };
  if (body) headers = { ...headers, 'Content-Type': 'application/json' };
  const request = () => fetch(search ? `${route}?${search}` : route, { method, body, headers, signal, cache: 'no-store' }).catch(() => noAnswer(method));
  let response = await request();
  // Without waiting, a page that needs more requests than the token's quota would never load.
  for (let waits = 0; response.status === 429 && method === 'GET' && waits < maxQuotaWaits; waits++) {
    await new Promise((resume) => setTimeout(resume, 1000 * (Number(response.headers.get('Retry-After')) || 1)));
    response = await request();
  }
  if (response.ok) return response;
  const problem = await response.json().catch(() => null);
  if (!problem?.code) throw new Problem(response.status, 'unreachable', `Something other than Weir answered, with status ${response.status}.`);
  throw new Problem(response.status, problem.code, problem.detail);
}

function noAnswer(method) {
  throw new Problem(0, 'unreachable', `Weir did not answer.${method === 'GET' ? '' : ' The change may have been made all the same.'}`);
}

/** Sends a request with an optional JSON body, and returns the reply's JSON, if any. */
export async function call(method, route, body, options = {}) {
  const response = await send(method, route, { body: JSON.stringify(body), ...options });
  return response.status === 204 ? null : response.json().catch(() => noAnswer(method));
}

export function get(route, query) {
  return call('GET', route, undefined, { query });
}

/** Gets a reply that holds an array of events, whose values keep their exact text. */
export async function getEvents(route, query) {
  const response = await send('GET', route, { query });
  return parseEvents(await response.text().catch(() => noAnswer('GET')), 3);
}

/** Gets every page of a listing. @param {'topics'|'groups'|'sources'|'enrichers'|'alerts'|'connectors'|'tokens'} kind */
export async function list(kind) {
  const all = [];
  let after;
  do {
    const page = await get(`/v1/${kind}`, { after });
    all.push(...page[kind]);
    after = page.next;
  } while (after);
  return all;
}

/** Whether a topic is listed. Asking for one that is not would fill the logs with 404s. */
export async function topicListed(name) {
  let after = name.slice(0, -1);
  do {
    const page = await get('/v1/topics', { after, max: 10 });
    const reached = page.topics.find((topic) => topic.name >= name);
    if (reached) return reached.name === name;
    after = page.next;
  } while (after);
  return false;
}

/** Turns what is missing, or beyond the token's scope, into null. */
export function optional(request) {
  return request.catch((problem) => {
    if (problem.status === 403 || problem.status === 404) return null;
    throw problem;
  });
}

/** Maps items through requests a few at a time, leaving connections for what the user does. */
export async function mapFew(items, request) {
  const results = [];
  let next = 0;
  const work = async () => {
    for (let i = next++; i < items.length; i = next++) results[i] = await request(items[i]);
  };
  await Promise.all([work(), work(), work()]);
  return results;
}

/** Whether a scope's patterns cover a name. @param {import('./types.js').Identity} identity */
export function may(identity, scope, name) {
  return identity.admin || (identity[scope] ?? []).some((pattern) =>
    (pattern.endsWith('*') ? name.startsWith(pattern.slice(0, -1)) : name === pattern));
}
