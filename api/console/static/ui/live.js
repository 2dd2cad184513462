// A topic's live tail.

import { path } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, plural } from '../lib/format.js';
import { content } from '../lib/reader.js';
import { Tail } from '../lib/tail.js';
import { eventTable } from './events.js';
import { button, card, empty, notice, tailBadge } from './parts.js';

/** @param {import('../lib/types.js').Visit} visit */
export function liveTail(visit, topic) {
  const tail = new Tail(path`/v1/topics/${topic}/stream`, {}, visit.signal, visit.redraw);
  let frozen = null, search = '';
  const toggle = () => {
    frozen = frozen ? null : tail.events;
    visit.redraw();
  };
  const oninput = ({ target }) => {
    search = target.value;
    visit.redraw();
  };
  return {
    view() {
      const kept = frozen ?? tail.events;
      const events = kept.filter((event) => [event.key, event.type, content(event)].some((text) => text?.includes(search)));
      return card(null, [
        h('div.toolbar.centred',
          button(frozen ? 'Resume' : 'Pause', toggle),
          h('input', { type: 'search', 'aria-label': 'Filter the events shown', placeholder: 'Filter the events shown', oninput }),
          tailBadge(tail),
          h('span.muted', `${plural(tail.received, 'event')} received`, events.length < tail.received && `, ${count(events.length)} shown`)),
        tail.notice && notice('warn', tail.notice),
        events.length > 0 ? eventTable(events) : empty(kept.length > 0 ? 'No events match' : 'Waiting for events', 'New events appear here as they are stored.'),
      ]);
    },
  };
}
