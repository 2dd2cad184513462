// Line charts. The plot stretches to its box, and the labels are ordinary text beside it.

import { h } from '../lib/dom.js';
import { clock, compact } from '../lib/format.js';

/** @typedef {import('../lib/samples.js').Point} Point */

const minSpanMs = 20_000;

// The top of the scale: a round number whose half is round too.
function ceiling(points) {
  const max = Math.max(2, ...points.map((point) => point.value));
  const magnitude = 10 ** Math.floor(Math.log10(max));
  return magnitude * [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10].find((step) => step * magnitude >= max);
}

function scale(points, leastSpanMs) {
  const to = points.at(-1).time, span = Math.max(to - points[0].time, leastSpanMs), top = ceiling(points);
  return { from: to - span, to, top, x: (p) => 100 - (to - p.time) / span * 100, y: (p) => 100 - p.value / top * 100 };
}

function plot(points, { x, y }, extra) {
  const line = points.map((p, i) => `${i ? 'L' : 'M'}${x(p).toFixed(2)} ${y(p).toFixed(2)}`).join('');
  return h('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' },
    extra, h('path.area', { d: `${line}V100H${x(points[0]).toFixed(2)}Z` }), h('path.line', { d: line }));
}

/** @param {Point[]} [points] */
export function sparkline(points) {
  return h('span.sparkline', points?.length > 1 && plot(points, scale(points, 1)));
}

/**
 * Makes a chart that reads out the point under the pointer, or else the latest.
 * @returns {(points: Point[]) => import('../lib/dom.js').View}
 */
export function chart(title, unit, redraw, tone = '') {
  let pointerX = null;
  const onpointermove = ({ currentTarget, clientX }) => {
    const box = currentTarget.getBoundingClientRect();
    pointerX = (clientX - box.left) / box.width * 100;
    redraw();
  };
  const onpointerleave = () => {
    pointerX = null;
    redraw();
  };
  const frame = (reading, body) => h('section.card.chart', { class: tone }, h('header', h('h2', title), h('span.muted', reading)), body);
  return (points) => {
    if (points.length < 2) return frame('', h('div.measuring', 'Measuring…'));
    const s = scale(points, minSpanMs);
    const distance = (p) => Math.abs(s.x(p) - (pointerX ?? 100));
    const point = points.reduce((best, p) => (distance(p) < distance(best) ? p : best));
    const rules = [
      [0, 50, 100].map((y) => h('line', { x1: 0, x2: 100, y1: y, y2: y })),
      pointerX !== null && h('line.cursor', { x1: s.x(point), x2: s.x(point), y1: 0, y2: 100 }),
    ];
    return frame([h('b', compact(point.value)), ` ${point.value === 1 ? unit.replace('events', 'event') : unit}`, pointerX !== null && ` at ${clock(point.time)}`],
      h('figure', { role: 'img', 'aria-label': `${title} since ${clock(s.from)}` },
        h('div.y', [s.top, s.top / 2, 0].map((value) => h('span', compact(value)))),
        h('div.plot', { onpointermove, onpointerleave }, plot(points, s, rules)),
        h('div.x', [s.from, (s.from + s.to) / 2, s.to].map((time) => h('span', clock(time))))));
  };
}
