import { call, list, path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { bytes, count, excerpt, none, words } from '../lib/format.js';
import { finder } from '../ui/finder.js';
import { copyButton, formDialog, input, openDialog, select, toast } from '../ui/forms.js';
import { badge, button, card, empty, heading, notice, table, when } from '../ui/parts.js';

/** @typedef {import('../lib/types.js').Token} Token */

const roles = [['scoped', 'Chosen topics and groups'], ['customer', "One customer's alerts"], ['monitor', 'Metrics only'], ['admin', 'Everything']];
const lifetimes = [['1d', 'In a day'], ['30d', 'In 30 days'], ['90d', 'In 90 days'], ['365d', 'In a year'], ['', 'Never']];

/** @param {Token} token */
function scopes(token) {
  return h('div.row',
    token.admin && badge('warn', 'administrator'),
    token.monitor && badge('info', 'metrics'),
    token.customer && badge('info', `customer ${excerpt(token.customer)}`),
    ['publish', 'consume', 'groups'].map((scope) => token[scope]?.length > 0 && h('span.scope', `${scope} `, h('code', token[scope].join(', ')))));
}

/** @param {Token} token */
function quota({ quota: limits }) {
  return [
    limits?.requests_per_second && `${count(limits.requests_per_second)} requests/s`,
    limits?.bytes_per_second && `${bytes(limits.bytes_per_second)}/s`,
  ].filter(Boolean).join(', ') || none;
}

/** @param {Token} token */
function expiry({ expires }) {
  if (!expires) return 'Never';
  return new Date(expires) < Date.now() ? badge('bad', 'expired') : when(expires);
}

function tokenRequest({ name, role, expires, customer, requests, bytes: volume, ...lists }) {
  const request = { name: name.trim(), expires: expires || undefined, customer: customer?.trim() };
  if (role === 'admin' || role === 'monitor') request[role] = true;
  for (const [scope, names] of Object.entries(lists)) request[scope] = words(names);
  if (requests || volume) request.quota = { requests_per_second: Number(requests) || undefined, bytes_per_second: Number(volume) || undefined };
  return request;
}

function showSecret({ name, token }) {
  openDialog(`Token for ${name}`, (close) => h('div.details',
    notice('warn', 'Copy it now. Weir keeps only a hash, and cannot show it again.'),
    h('pre.secret', token),
    h('footer', copyButton('Copy token', token), button('Done', close, { class: 'primary' }))));
}

function createDialog(visit) {
  formDialog({
    title: 'Create token',
    verb: 'Create',
    fields: ({ role = 'scoped' }) => [
      h('div.wide', input('Name', 'name', { required: true, hint: 'Who will use it, as the audit log should say' })),
      select('Reaches', 'role', roles),
      select('Expires', 'expires', lifetimes, { value: '90d' }),
      role === 'customer' && h('div.wide', input('Customer id', 'customer', { required: true })),
      role === 'scoped' && [
        input('Publish to', 'publish', { placeholder: 'None', hint: 'Topics, such as orders, audit.*' }),
        input('Consume from', 'consume', { placeholder: 'None', hint: 'A final * matches any ending' }),
        h('div.wide', input('Use the groups', 'groups', { placeholder: 'None' })),
      ],
      input('Requests a second', 'requests', { type: 'number', min: 1, placeholder: 'No limit' }),
      input('Bytes a second', 'bytes', { type: 'number', min: 1, placeholder: 'No limit' }),
    ],
    async action(values) {
      showSecret(await call('POST', '/v1/tokens', tokenRequest(values)));
      visit.refresh();
    },
  });
}

/** @param {import('../lib/types.js').Visit} visit @param {Token} token */
function revokeDialog(visit, token) {
  formDialog({
    title: 'Revoke token',
    verb: 'Revoke token',
    danger: true,
    fields: () => h('p.wide', 'Whatever uses ', h('b', excerpt(token.name)), ' is refused from now on. This cannot be undone.'),
    async action() {
      await call('DELETE', path`/v1/tokens/${token.id}`);
      toast('Token revoked.');
      visit.refresh();
    },
  });
}

/** @param {import('../lib/types.js').Visit} visit @returns {import('../lib/types.js').Page} */
export function tokensPage(visit) {
  const { authentication } = visit.identity;
  const search = finder('tokens', visit);
  const columns = [
    ['Name', (t) => h('b', { title: t.id }, excerpt(t.name)), 'short'], ['Reaches', scopes], ['Quota', quota, 'optional'],
    ['Created', (t) => when(t.created), 'tight optional'], ['Expires', expiry, 'tight'],
    ['Action', (t) => button('Revoke', () => revokeDialog(visit, t), { class: 'link danger', 'aria-label': `Revoke ${t.name}` }), 'number tight'],
  ];
  let tokens;
  return {
    title: 'Tokens',
    async load() {
      tokens = (await list('tokens')).sort((a, b) => a.name.localeCompare(b.name));
    },
    view: () => [
      heading('Tokens', {
        about: 'Give each program its own, with no more reach than it needs.',
        actions: authentication && button('Create token', () => createDialog(visit), { class: 'primary' }),
      }),
      !authentication && notice('info', 'Authentication is off, so whoever can connect may do everything. Start Weir with ', h('code', '--admin-token'), ' to use tokens.'),
      tokens.length === 0 ? card(null, empty('No tokens yet')) : search.view(tokens, (rows) => table(columns, rows, { key: (t) => t.id })),
    ],
  };
}
