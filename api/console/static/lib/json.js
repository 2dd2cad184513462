// JSON.parse rounds long numbers, drops trailing zeros and reorders members, so an
// event's value never passes through it: the console keeps and shows its exact text.

/** Yields the [start, end) of each token of valid JSON. @param {string} text */
function* tokens(text) {
  for (let start = 0, end; start < text.length; start = end) {
    const first = text[start];
    end = start + 1;
    if (first <= ' ') continue;
    if (first === '"') {
      while (end < text.length && text[end] !== '"') end += text[end] === '\\' ? 2 : 1;
      end++;
    } else if (!'{}[],:'.includes(first)) {
      while (end < text.length && text[end] > ' ' && !',]}'.includes(text[end])) end++;
    }
    yield [start, end];
  }
}

/**
 * Parses JSON that holds events, leaving the `value` of each as a string of its exact text.
 * @param {string} text
 * @param {number} eventDepth 1 for a lone event, 3 for a reply's array of them
 */
export function parseEvents(text, eventDepth) {
  let quoted = '', copied = 0, depth = 0, valueStart = -1, afterValueName = false;
  for (const [start, end] of tokens(text)) {
    const first = text[start];
    if (depth === eventDepth) {
      if (valueStart >= 0 && (first === ',' || first === '}')) {
        quoted += text.slice(copied, valueStart) + JSON.stringify(text.slice(valueStart, start).trim());
        copied = start;
        valueStart = -1;
      } else if (first === ':' && afterValueName) {
        valueStart = end;
      }
      afterValueName = text.startsWith('"value"', start);
    }
    if (first === '{' || first === '[') depth++;
    else if (first === '}' || first === ']') depth--;
  }
  return JSON.parse(quoted + text.slice(copied));
}

/**
 * Returns the scalar members of a JSON object as text: a string's content or a number's digits.
 * @param {string} text
 * @returns {Map<string, string>}
 */
export function scalarMembers(text) {
  const members = new Map();
  let depth = 0, previous = '', name = '';
  for (const [start, end] of tokens(text)) {
    const token = text.slice(start, end);
    if (token === '{' || token === '[') depth++;
    else if (token === '}' || token === ']') depth--;
    else if (depth === 1 && token === ':') name = JSON.parse(previous);
    else if (depth === 1 && previous === ':') members.set(name, token[0] === '"' ? JSON.parse(token) : token);
    previous = token;
  }
  return members;
}

/**
 * Lays JSON out on indented lines, changing nothing but the space between its tokens.
 * @param {string} text
 * @returns {{text: string, kind?: 'name'|'string'|'literal'}[]}
 */
export function layOut(text) {
  const pieces = [];
  let depth = 0, opened = false;
  const newLine = () => pieces.push({ text: `\n${'  '.repeat(Math.min(depth, 40))}` });
  for (const [start, end] of tokens(text)) {
    const token = text.slice(start, end);
    const closes = token === '}' || token === ']';
    if (closes) depth--;
    if (closes !== opened) newLine();
    opened = token === '{' || token === '[';
    if (opened) depth++;
    if (token === ':') {
      pieces.at(-1).kind = 'name';
      pieces.push({ text: ': ' });
    } else if (opened || closes || token === ',') {
      pieces.push({ text: token });
      if (token === ',') newLine();
    } else {
      pieces.push({ text: token, kind: token[0] === '"' ? 'string' : 'literal' });
    }
  }
  return pieces;
}
