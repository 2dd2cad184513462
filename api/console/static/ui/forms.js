// Labelled controls, dialogs and the outcome of what the user does.

import { h, patch } from '../lib/dom.js';
import { button, notice } from './parts.js';

const toastMs = 6000;

export const field = (label, control, hint) => h('label.field', h('span', label), control, hint && h('small', hint));

export function input(label, name, { hint, ...props } = {}) {
  return field(label, h('input', { name, autocomplete: 'off', spellcheck: 'false', ...props }), hint);
}

/** @param {(string|[string, string])[]} choices values, or values with their labels */
export function select(label, name, choices, { hint, value, ...props } = {}) {
  const options = choices.map((choice) => (Array.isArray(choice) ? choice : [choice, choice]));
  return field(label, h('select', { name, ...props },
    options.map(([id, text]) => h('option', { key: id, value: id, selected: id === value }, text))), hint);
}

/** Makes a form's submit handler, which passes action the form's values by name. */
export function submit(action) {
  return (event) => {
    event.preventDefault();
    action(Object.fromEntries(new FormData(event.target)));
  };
}

export function toast(text, tone = 'good') {
  const node = document.createElement('div');
  patch(node, h('div.notice', { class: tone }, text));
  document.getElementById('toasts').replaceChildren(node);
  setTimeout(() => node.remove(), toastMs);
}

/** Reports how a request ends, and then refreshes the page. */
export async function attempt(visit, request, success) {
  await request.then(() => toast(success), (problem) => toast(problem.message, 'bad'));
  await visit.refresh();
}

/** The clipboard exists only on HTTPS and localhost. */
export function copyButton(label, text) {
  return navigator.clipboard && button(label, ({ target }) => navigator.clipboard.writeText(text).then(
    () => patch(target, 'Copied'), () => patch(target, 'Not allowed to copy')));
}

/** Opens a modal dialog, which the browser closes on Escape, returning focus to where it was. */
export function openDialog(title, view, className = '') {
  const dialog = document.createElement('dialog');
  const close = () => dialog.close();
  const redraw = () => patch(dialog, [
    h('header', h('h2', title), button('×', close, { class: 'quiet', 'aria-label': 'Close' })),
    view(close),
  ]);
  dialog.className = className;
  dialog.setAttribute('aria-label', title);
  dialog.onclose = () => dialog.remove();
  redraw();
  document.body.append(dialog);
  dialog.showModal();
  dialog.querySelector('input, select, textarea')?.focus();
  return { redraw, close };
}

/**
 * Opens a dialog that holds a form. It stays open, with what was typed, if action throws or returns false.
 * @param {object} form
 * @param {string} form.title
 * @param {(values: Object<string, string>) => import('../lib/dom.js').View} form.fields
 * @param {string|((values: Object<string, string>) => string)} form.verb the submit button's label
 * @param {(values: Object<string, string>) => Promise<boolean|void>} form.action
 * @param {boolean} [form.danger]
 */
export function formDialog({ title, fields, verb, action, danger }) {
  let values = {}, failure = '', busy = false;
  const oninput = ({ currentTarget }) => {
    values = Object.fromEntries(new FormData(currentTarget));
    dialog.redraw();
  };
  const onsubmit = submit(async (submitted) => {
    if (busy) return;
    [values, failure, busy] = [submitted, '', true];
    dialog.redraw();
    try {
      if (await action(values) !== false) dialog.close();
    } catch (problem) {
      failure = problem.message;
    }
    busy = false;
    dialog.redraw();
  });
  const dialog = openDialog(title, (close) => h('form', { oninput, onsubmit },
    h('div.fields', fields(values)),
    failure && notice('bad', failure),
    h('footer', button('Cancel', close),
      h('button', { class: danger ? 'danger solid' : 'primary', 'aria-disabled': busy && 'true' }, typeof verb === 'string' ? verb : verb(values)))));
}

/** Asks for a thing's name before destroying it. */
export function confirmDeletion(noun, name, consequence, action) {
  formDialog({
    title: `Delete ${noun}`,
    verb: `Delete ${noun}`,
    danger: true,
    fields: () => [h('p.wide', consequence), h('div.wide', input(`Type ${name} to confirm`, 'confirm', { required: true }))],
    action(values) {
      if (values.confirm.trim() !== name) throw new Error(`That is not the ${noun}'s name. Nothing was deleted.`);
      return action();
    },
  });
}

/** The values that differ from what the form began with, so that saving undoes nobody else's change. */
export function changed(values, initial) {
  return Object.fromEntries(Object.entries(values).filter(([name, value]) => value !== String(initial[name] ?? '')));
}
