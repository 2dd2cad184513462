import { call, get, getEvents, list, mapFew, optional, path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { excerpt, money, none } from '../lib/format.js';
import { scalarMembers } from '../lib/json.js';
import { readPage } from '../lib/reader.js';
import { Tail, maxEvents } from '../lib/tail.js';
import { columns, eventTable, positionOf } from '../ui/events.js';
import { input, select, submit, toast } from '../ui/forms.js';
import { button, card, empty, heading, notice, table, tailBadge } from '../ui/parts.js';

/** @typedef {import('../lib/types.js').Visit} Visit */

// The API has no listing of a customer's thresholds, so the page asks for these and those it has met.
const usualCurrencies = ['EUR', 'USD', 'GBP'];
const maxCurrencies = 20;
const maxHistoryPages = 10;
// In place of a currency, for a rule that has none.
const noCurrency = 'count';

const member = (event, name) => scalarMembers(event.value ?? '{}').get(name);
const isCount = (alert) => member(alert, 'amount') === undefined;
const alertColumns = [
  columns.received,
  ['Amount', (e) => h('b', isCount(e) ? `${excerpt(member(e, 'count') ?? none)} transactions` : [money(member(e, 'amount')), ' ', excerpt(member(e, 'currency') ?? '')]), 'number'],
  ['Threshold', (e) => (isCount(e) ? excerpt(member(e, 'threshold') ?? none) : money(member(e, 'threshold'))), 'number optional'],
  ['Transaction', (e) => excerpt(member(e, 'transaction_id') ?? none), 'number short optional'],
];

function address(customer, rule) {
  return path`#/mybank/${customer}` + (rule ? path`?rule=${rule}` : '');
}

/** What a rule's thresholds are. A customer's token may not read the definition, and so has the usual kind. */
function termsOf(definition) {
  const counts = Boolean(definition?.count);
  return {
    counts,
    overTime: counts || Boolean(definition?.total),
    byCurrency: !counts || Boolean(definition.currency),
    fallback: definition?.default_threshold,
    size: counts ? excerpt : money,
  };
}

/** A customer's thresholds, and the form that sets one. @param {Visit} visit */
function thresholds(visit, customer, rule, { counts, overTime, byCurrency, fallback, size }) {
  const known = new Map();
  const route = (currency) => path`/v1/customers/${customer}/thresholds/${currency}`;
  let failure = '';
  async function change(method, currency, body) {
    try {
      known.set(currency, await call(method, route(currency), body, { query: { rule } }));
      failure = '';
      if (body) toast(`Alerts now begin ${overTime ? 'above' : 'at'} ${size(known.get(currency).amount)} ${counts ? 'transactions' : currency}.`);
      else toast(`Removed the ${currency} threshold.`);
    } catch (problem) {
      failure = problem.message;
    }
    visit.redraw();
  }
  const onsubmit = submit(({ currency = noCurrency, amount }) => change('PUT', currency.trim(), { amount: amount.trim() }));
  return {
    async load(currencies) {
      const unknown = [...new Set(byCurrency ? currencies : [noCurrency])].filter((currency) => currency && !known.has(currency)).slice(0, Math.max(maxCurrencies - known.size, 0));
      await mapFew(unknown, async (currency) => {
        const threshold = await optional(get(route(currency), { rule })).catch((problem) => {
          if (problem.status !== 400 && problem.status !== 422) throw problem;
          failure = problem.message;
        });
        if (!known.has(currency)) known.set(currency, threshold);
      });
    },
    view() {
      const set = [...known.values()].filter(Boolean).sort((a, b) => a.currency.localeCompare(b.currency));
      return card('Thresholds', [
        set.length === 0 ? empty(byCurrency ? `None in ${[...known.keys()].sort().join(', ')}` : 'None', fallback && `The rule's own is ${size(String(fallback))}.`) : table([
          ...(byCurrency ? [['Currency', (t) => excerpt(t.currency)]] : []), [overTime ? 'Limit' : 'Alerts from', (t) => h('b', size(t.amount)), 'number'],
          ['Action', (t) => button('Remove', () => change('DELETE', t.currency), { class: 'link', 'aria-label': `Remove the ${t.currency} threshold` }), 'number'],
        ], set, { key: (t) => t.currency }),
        h('form.toolbar.even', { onsubmit },
          input(counts ? 'Transactions' : 'Amount', 'amount', { required: true, inputmode: 'decimal', placeholder: counts ? '10' : '500.00' }),
          byCurrency && input('Currency', 'currency', { required: true, value: set[0]?.currency ?? usualCurrencies[0] }),
          h('button.primary', 'Set threshold')),
        failure && notice('bad', failure),
      ]);
    },
  };
}

/** One customer: thresholds, recent alerts and those that arrive. @param {Visit} visit */
function account(visit, customer, rule, terms) {
  const limits = thresholds(visit, customer, rule, terms);
  const route = path`/v1/customers/${customer}/alerts`;
  let history;
  // The history is read once the stream is open, so that no alert falls between them.
  const tail = new Tail(`${route}/stream`, { rule }, visit.signal, () => (history ? visit.redraw() : visit.refresh()));
  const alerts = () => [...new Map([...tail.events, ...history ?? []].map((e) => [positionOf(e), e])).values()].slice(0, maxEvents);

  async function readHistory() {
    const found = [];
    let after;
    for (let pages = 0; pages < maxHistoryPages; pages++) {
      const page = await getEvents(route, { rule, after });
      found.push(...page.alerts);
      after = page.next;
      if (!after || found.length >= 50) break;
    }
    return found;
  }

  return {
    async load() {
      if (tail.state === 'live') history ??= await readHistory();
      await limits.load([...usualCurrencies, ...alerts().map((e) => member(e, 'currency'))]);
    },
    view: () => h('div.columns.uneven', limits.view(), card('Alerts', [
      tail.notice && notice('warn', tail.notice),
      alerts().length > 0 ? h('div.arriving', eventTable(alerts(), alertColumns)) :
        empty(history ? 'No alerts yet' : 'Connecting…', `${terms.overTime ? 'A transaction that passes the limit' : 'A transaction at or above the threshold'} appears here at once.`),
    ], tailBadge(tail))),
  };
}

/** The latest alerts of all customers, to pick one from. */
function everyone(output, rule) {
  let events = [];
  const customer = ['Customer', (e) => h('a', { href: address(e.key ?? '', rule), onclick: (click) => click.stopPropagation() }, excerpt(e.key ?? none)), 'short'];
  return {
    async load() {
      const topic = await optional(get(path`/v1/topics/${output}`));
      events = topic ? (await readPage(output, topic.offsets, true)).events : [];
    },
    view: () => card('Latest alerts of all customers', events.length > 0 ? eventTable(events, alertColumns.toSpliced(1, 0, customer)) :
      empty('No alerts yet', 'Open a customer to set a threshold.')),
  };
}

/** @param {Visit} visit @returns {import('../lib/types.js').Page} */
export function myBankPage(visit) {
  const { admin } = visit.identity;
  const customer = admin ? visit.name : visit.identity.customer;
  let rule = visit.query.get('rule'), rules = [], body;
  const onsubmit = submit((values) => {
    location.hash = address(values.customer.trim(), values.rule);
  });
  return {
    title: 'MyBank',
    async load() {
      if (admin) rules = await list('alerts');
      if (admin && rules.length === 0) return;
      if (rules.length > 1) rule ??= (rules.find((r) => r.definition.default) ?? rules[0]).name;
      const { definition } = rules.find(({ name }) => name === rule) ?? rules[0] ?? {};
      body ??= customer ? account(visit, customer, rule, termsOf(definition)) : everyone(definition.output ?? 'alerts', rule);
      await body.load();
    },
    view: () => [
      heading(customer ? `Customer ${excerpt(customer)}` : 'MyBank', {
        parent: admin && customer && 'MyBank',
        about: 'Each customer says what a high-value transaction is, and hears of one at once.',
        actions: rules.length > 0 && h('form.row.bottom', { onsubmit },
          rules.length > 1 && select('Rule', 'rule', rules.map(({ name }) => name), { value: rule }),
          input('Customer id', 'customer', { required: true, value: customer }), h('button', 'Open')),
      }),
      body?.view() ?? card(null, empty('No alert rule yet', 'This page needs one. To try it with a made-up bank:', h('pre', 'weir demo'))),
    ],
  };
}
