// Searches and pages a long list, so that only the rows in view are drawn and asked about.

import { h } from '../lib/dom.js';
import { count } from '../lib/format.js';
import { button, card, empty } from './parts.js';

const pageSize = 25;

/** @param {string} noun in the plural @param {import('../lib/types.js').Visit} visit */
export function finder(noun, visit, textOf = (item) => item.name) {
  let search = '', first = 0;
  const matching = (items) => items.filter((item) => textOf(item).toLowerCase().includes(search));
  const move = (to) => {
    first = to;
    visit.redraw();
    visit.refresh();
  };
  const oninput = ({ target }) => {
    search = target.value.trim().toLowerCase();
    move(0);
  };

  function shown(items) {
    const found = matching(items);
    if (first >= found.length) first = 0;
    return found.slice(first, first + pageSize);
  }

  function view(items, draw) {
    const rows = shown(items), total = matching(items).length;
    return card(null, [
      h('div.toolbar', h('input', { type: 'search', 'aria-label': `Search ${noun}`, placeholder: `Search ${noun}`, oninput })),
      rows.length > 0 ? draw(rows) : empty(`No ${noun} match`),
      total > pageSize && h('footer', h('span.muted', `${count(first + 1)}–${count(first + rows.length)} of ${count(total)}`),
        button('Previous', () => move(first - pageSize), { disabled: first === 0 }),
        button('Next', () => move(first + pageSize), { disabled: first + pageSize >= total })),
    ]);
  }

  return { shown, view };
}
