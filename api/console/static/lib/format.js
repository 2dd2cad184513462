// Numbers, times and untrusted text, as people read them.

const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const pad = (n, width = 2) => String(n).padStart(width, '0');

export const none = '–';
export const count = (n) => (n === undefined ? none : whole.format(n));
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const compact = (n) => (n === undefined ? none : short.format(Math.round(n * 100) / 100));

export function bytes(n) {
  if (n === undefined) return none;
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${Number((n / 1024 ** power).toFixed(1))} ${units[power]}`;
}

/** A size as a setting takes it, in the largest unit that holds it exactly. */
export function exactBytes(n) {
  const [size, unit] = [[1 << 30, 'GiB'], [1 << 20, 'MiB'], [1 << 10, 'KiB']].find(([s]) => n > 0 && n % s === 0) ?? [1, ''];
  return `${n / size}${unit}`;
}

/** The local time of day. */
export function clock(time) {
  const t = new Date(time);
  return `${pad(t.getHours())}:${pad(t.getMinutes())}:${pad(t.getSeconds())}`;
}

/** The local date and time. */
export function dateTime(time) {
  const t = new Date(time);
  return `${t.getFullYear()}-${pad(t.getMonth() + 1)}-${pad(t.getDate())} ${clock(t)}`;
}

export const instant = (time) => `${dateTime(time)}.${pad(new Date(time).getMilliseconds(), 3)}`;

/** "5m ago" or "in 30d". */
export function relative(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'm'], [1, 's']].find(([s]) => Math.abs(seconds) >= s) ?? [];
  if (!size) return 'just now';
  const span = `${Math.round(Math.abs(seconds) / size)}${unit}`;
  return seconds < 0 ? `${span} ago` : `in ${span}`;
}

/** Spells out the characters that would hide or reorder the text around them. */
export function visible(text) {
  return text.replace(/[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]/g, (c) => `\\u${pad(c.charCodeAt(0).toString(16), 4)}`);
}

export const excerpt = (text, max = 240) => visible(text.length > max ? `${text.slice(0, max)}…` : text);

/** Groups a decimal's digits and drops zeros beyond the cents, without making a float of it. */
export function money(decimal) {
  const parts = /^(-?)(\d{1,60})(?:\.(\d{1,60}))?$/.exec(decimal);
  if (!parts) return excerpt(decimal ?? none);
  const [, sign, units, fraction = ''] = parts;
  return `${sign}${whole.format(BigInt(units))}.${fraction.replace(/0+$/, '').padEnd(2, '0')}`;
}

/** The items of a list typed with commas or spaces between them. */
export const words = (text) => text.split(/[\s,]+/).filter(Boolean);
