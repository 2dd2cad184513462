// Follows a stream of Server-Sent Events, with fetch because EventSource cannot send a token.

import { send } from './api.js';
import { parseEvents } from './json.js';

export const maxEvents = 200;
const maxChars = 8 << 20;
const publishEveryMs = 250;
const reconnectAfterMs = 1000;

/** The newest events of a stream, within maxEvents and maxChars however fast it runs. */
export class Tail {
  /** @type {import('./types.js').Event[]} newest first */
  events = [];
  received = 0;
  /** @type {'connecting'|'live'|'reconnecting'|'stopped'} */
  state = 'connecting';
  notice = '';

  // Events are parsed only if they last until they are shown.
  /** @type {{data: string, event?: import('./types.js').Event}[]} */
  #kept = [];
  #keptChars = 0;
  #lastID = '';
  #timer = 0;
  #onChange;

  /** @param {string} route @param {Object<string, string>} query @param {AbortSignal} signal @param {() => void} onChange */
  constructor(route, query, signal, onChange) {
    this.#onChange = onChange;
    this.#run(route, query, signal);
  }

  async #run(route, query, signal) {
    while (!signal.aborted && this.state !== 'stopped') {
      try {
        const headers = this.#lastID ? { 'Last-Event-ID': this.#lastID } : {};
        await this.#read(await send('GET', route, { query, headers, signal }));
      } catch (problem) {
        if (problem.status >= 400 && problem.status < 500 && problem.status !== 429) {
          this.state = 'stopped';
          this.notice = problem.message;
        }
      }
      if (this.state !== 'stopped') this.state = 'reconnecting';
      this.#changed();
      await new Promise((resume) => setTimeout(resume, reconnectAfterMs));
    }
  }

  async #read(response) {
    const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
    let partial = '';
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      const messages = (partial + chunk.value).split('\n\n');
      partial = messages.pop();
      for (const message of messages) this.#take(message);
      this.state = 'live';
      this.#changed();
    }
  }

  #take(message) {
    let kind = 'message', data = '';
    for (const line of message.split('\n')) {
      if (line.startsWith('data:')) data += line.slice('data:'.length);
      else if (line.startsWith('id:')) this.#lastID = line.slice('id:'.length).trim();
      else if (line.startsWith('event:')) kind = line.slice('event:'.length).trim();
    }
    if (kind === 'message' && data) {
      this.#keep(data);
    } else if (kind === 'gap') {
      const gap = JSON.parse(data);
      this.notice = `Offsets ${gap.from} to ${gap.to - 1} of partition ${gap.partition} were removed before they were sent.`;
    } else if (kind === 'reset') {
      this.notice = 'The topic was deleted and created again.';
      this.#kept = [];
      this.#keptChars = 0;
    } else if (kind === 'problem') {
      this.notice = JSON.parse(data).detail;
    }
  }

  #keep(data) {
    this.received++;
    this.#kept.push({ data });
    this.#keptChars += data.length;
    while (this.#kept.length > maxEvents || (this.#keptChars > maxChars && this.#kept.length > 1)) {
      this.#keptChars -= this.#kept.shift().data.length;
    }
  }

  #changed() {
    this.#timer ||= setTimeout(() => {
      this.#timer = 0;
      this.events = this.#kept.map((entry) => (entry.event ??= parseEvents(entry.data, 1))).reverse();
      this.#onChange();
    }, publishEveryMs);
  }
}
