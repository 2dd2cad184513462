// Pages describe what they show with h(), and patch() changes only what differs.
// Elements therefore outlive a refresh, and with them focus, scroll, selection and
// typed text. A string only ever becomes a text node or an attribute's value.

/** @typedef {{tag: string, props: Object<string, *>, children: View[]}} Described */
/** @typedef {Described|string|number|null|undefined|false|View[]} View */

const svgTags = new Set(['svg', 'path', 'line']);

/** @type {WeakMap<Node, {key: string, props?: Object<string, *>}>} */
const drawn = new WeakMap();

/**
 * Describes an element. The selector is a tag and its classes, as in "td.number".
 * A prop is an attribute, a handler such as onclick, or the `key` that identifies
 * the element among its siblings. A control's `value` is only its default.
 * @param {string} selector
 * @param {...(Object<string, *>|View)} rest optional props, then children
 * @returns {Described}
 */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split('.');
  const hasProps = rest[0]?.constructor === Object && !('tag' in rest[0]);
  const props = hasProps ? { ...rest.shift() } : {};
  props.class = [...classes, props.class].filter(Boolean).join(' ') || null;
  return { tag, props, children: rest };
}

/** Makes the children of parent match view. @param {Element} parent @param {View} view */
export function patch(parent, view) {
  const wanted = flatten(view, '', new Map());
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const key = drawn.get(node)?.key;
    if (wanted.has(key)) kept.set(key, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const [key, child] of wanted) {
    const node = kept.get(key) ?? create(key, child);
    update(node, child);
    if (node === next) next = node.nextSibling;
    else insert(parent, node, next);
  }
}

// Moving a node takes the focus out of it.
function insert(parent, node, before) {
  const focused = document.activeElement;
  parent.insertBefore(node, before);
  if (node.contains(focused)) focused.focus({ preventScroll: true });
}

// A child without a key goes by its place, which its siblings' absence does not shift.
function flatten(view, place, into) {
  if (Array.isArray(view)) {
    view.forEach((child, i) => flatten(child, `${place}/${i}`, into));
  } else if (view?.tag) {
    into.set(view.props.key === undefined ? `${view.tag}${place}` : `${view.tag}=${view.props.key}`, view);
  } else if (view || view === 0) {
    into.set(place || '/', String(view));
  }
  return into;
}

function create(key, view) {
  let node;
  if (typeof view === 'string') node = document.createTextNode(view);
  else if (svgTags.has(view.tag)) node = document.createElementNS('http://www.w3.org/2000/svg', view.tag);
  else node = document.createElement(view.tag);
  drawn.set(node, { key, props: {} });
  return node;
}

function update(node, view) {
  if (typeof view === 'string') {
    if (node.data !== view) node.data = view;
    return;
  }
  const state = drawn.get(node);
  for (const name of Object.keys({ ...state.props, ...view.props })) {
    const value = view.props[name];
    if (name === 'key' || value === state.props[name]) continue;
    if (name.startsWith('on')) node[name] = value;
    else if (value === false || value === null || value === undefined) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? '' : value);
  }
  state.props = view.props;
  patch(node, view.children);
}
