// Finds out who the user is, opens the page that the address names, and keeps it fresh.

import { Problem, get, token } from './lib/api.js';
import { h, patch } from './lib/dom.js';
import { clock } from './lib/format.js';
import { auditPage } from './pages/audit.js';
import { connectorPage, connectorsPage } from './pages/connectors.js';
import { enricherPage } from './pages/enricher.js';
import { groupPage } from './pages/group.js';
import { groupsPage } from './pages/groups.js';
import { myBankPage } from './pages/mybank.js';
import { overviewPage } from './pages/overview.js';
import { pipelinePage } from './pages/pipeline.js';
import { tokensPage } from './pages/tokens.js';
import { topicPage } from './pages/topic.js';
import { topicsPage } from './pages/topics.js';
import { empty, notice } from './ui/parts.js';
import { sidebar, signInForm } from './ui/shell.js';

const refreshEveryMs = 2000;

// A section shows to administrators, and to tokens with one of its scopes.
const allSections = [
  { id: 'overview', label: 'Overview', page: overviewPage, scopes: ['consume'] },
  { id: 'topics', label: 'Topics', page: topicsPage, detail: topicPage, scopes: ['consume', 'publish'] },
  { id: 'groups', label: 'Groups', page: groupsPage, detail: groupPage, scopes: ['groups'] },
  { id: 'pipeline', label: 'Pipeline', page: pipelinePage, detail: enricherPage, scopes: [] },
  { id: 'connectors', label: 'Connectors', page: connectorsPage, detail: connectorPage, scopes: [] },
  { id: 'mybank', label: 'MyBank', page: myBankPage, scopes: ['customer'] },
  { id: 'tokens', label: 'Tokens', page: tokensPage, scopes: [] },
  { id: 'audit', label: 'Audit log', page: auditPage, scopes: [] },
];

/** @type {import('./lib/types.js').Identity|null} */
let identity = null;
/** @type {{failure: string}|null} */
let signIn = null;
let current = null;

const sections = () => allSections.filter(({ scopes }) => identity.admin || scopes.some((scope) => identity[scope]?.length));

function redraw() {
  patch(document.getElementById('app'), signIn ? signInForm(signIn.failure, trySecret) : [
    identity && sidebar({ identity, sections: sections(), current: current.section, signOut, redraw }),
    h('main', { tabindex: -1, key: 'page' }, trouble(current), h('div.page', { key: current.key, class: current.problem && 'stale' },
      current.view?.() ?? (!current.problem && empty('Loading…')))),
  ]);
}

function trouble({ problem, loadedAt }) {
  if (!problem) return null;
  const age = loadedAt && ` What is shown is from ${clock(loadedAt)}.`;
  if (problem.unreachable) return notice('bad', h('b', 'Cannot reach Weir. '), 'Trying again every few seconds.', age);
  return notice('bad', problem.message, age);
}

/** Leaves the current page for the one that makePage returns. */
function show(makePage, { section, name = '', query, key }) {
  current?.leaving.abort();
  const leaving = new AbortController();
  // Between the tabs of one page, the old stays until the new has loaded.
  const shown = { section, key, leaving, problem: null, loadedAt: null, view: key === current?.key ? current.view : null };
  let timer, loading = false, again = false;
  const refresh = async () => {
    clearTimeout(timer);
    again = loading;
    if (loading || leaving.signal.aborted) return;
    loading = true;
    const began = performance.now();
    try {
      if (!document.hidden || !shown.loadedAt) {
        await shown.page.load();
        Object.assign(shown, { problem: null, loadedAt: Date.now(), view: shown.page.view });
      }
    } catch (problem) {
      if (!(problem instanceof Problem)) reportError(problem);
      shown.problem = problem;
    }
    loading = false;
    if (leaving.signal.aborted) return;
    if (shown.problem?.status === 401) return askForToken(shown.problem);
    // A slow server is asked less often.
    timer = setTimeout(refresh, again ? 0 : Math.max(refreshEveryMs, performance.now() - began));
    redraw();
  };
  shown.page = makePage({ name, query, identity, signal: leaving.signal, redraw, refresh });
  current = shown;
  document.title = `${shown.page.title} · Weir`;
  redraw();
  refresh();
}

function messagePage(title, advice) {
  return () => ({ title, load: async () => {}, view: () => empty(title, advice) });
}

function decode(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}

// Addresses read #/section/name?query.
function route() {
  if (!identity) return;
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
  const [, id, segment, search] = /^#?\/?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash);
  const section = id ? sections().find((s) => s.id === id) : sections()[0];
  const name = decode(segment), key = `${section?.id}/${name}`;
  if (key !== current.key) scrollTo(0, 0);
  const page = (name && section?.detail) || section?.page ||
    messagePage('Nothing to show here', 'There is no such page, or it is beyond the scope of your token.');
  show(page, { section: section?.id, name, query: new URLSearchParams(search), key });
}

function start() {
  signIn = null;
  show(() => ({
    title: 'Connecting',
    view: () => null,
    async load() {
      identity = await get('/v1/identity');
      route();
    },
  }), { key: 'start' });
}

function askForToken(problem) {
  current.leaving.abort();
  signIn = { failure: token.get() ? `Not signed in: ${problem.message}` : '' };
  identity = null;
  token.forget();
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
  document.title = 'Sign in · Weir';
  redraw();
  document.querySelector('input').focus();
}

function trySecret(secret) {
  if (/^[!-~]+$/.test(secret)) {
    token.set(secret);
    start();
  } else {
    signIn.failure = 'A token has no spaces or accents. Check what was pasted.';
    redraw();
  }
}

// Reloading drops all that was read with the token.
function signOut() {
  token.forget();
  location.replace('/');
}

addEventListener('hashchange', () => {
  route();
  // The link that was followed has gone, and the keyboard carries on from the new page.
  if (document.activeElement === document.body) document.querySelector('main').focus({ preventScroll: true });
});
start();
