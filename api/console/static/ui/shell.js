// What surrounds every page: navigation, the user, the theme, and signing in.

import { h } from '../lib/dom.js';
import { input, submit } from './forms.js';
import { button, notice } from './parts.js';

const themeKey = 'weir.theme';
const themes = ['system', 'light', 'dark'];

const icons = {
  overview: 'M3 12h4l3-8 4 16 3-8h4',
  topics: 'M12 3 3 8l9 5 9-5zM3 12.5l9 5 9-5M3 17l9 5 9-5',
  groups: 'M9 11a3.5 3.5 0 1 0 0-7 3.5 3.5 0 0 0 0 7M2 20c0-8 14-8 14 0M16 4.5c4 1 4 5.5 0 6.5M19 15c2 1 3 3 3 5',
  pipeline: 'M3 4h6v6H3zM15 14h6v6h-6zM9 7h5a4 4 0 0 1 4 4v3',
  connectors: 'M9 3v5M15 3v5M6 8h12v3a6 6 0 0 1-12 0zM12 17v4',
  mybank: 'M3 9l9-5 9 5zM6 12v5M12 12v5M18 12v5M3 20h18',
  tokens: 'M8 20a4.5 4.5 0 1 0 0-9 4.5 4.5 0 0 0 0 9M11.5 12.5 20 4M16.5 7.5l3 3',
  audit: 'M6 3h9l4 4v14H6zM9.5 12h6M9.5 16h6',
};

const brand = h('div.brand', h('img', { src: '/console/logo.svg', alt: '', width: 28, height: 28 }), 'Weir');

document.documentElement.dataset.theme = localStorage.getItem(themeKey) ?? themes[0];

function themeButton(redraw) {
  const { dataset } = document.documentElement;
  return button(`Theme: ${dataset.theme}`, () => {
    dataset.theme = themes[(themes.indexOf(dataset.theme) + 1) % themes.length];
    localStorage.setItem(themeKey, dataset.theme);
    redraw();
  }, { class: 'link' });
}

/** @param {{identity: import('../lib/types.js').Identity, sections: {id: string, label: string}[], current: string}} state */
export function sidebar({ identity, sections, current, signOut, redraw }) {
  return h('aside',
    button('Skip to content', () => document.querySelector('main').focus(), { class: 'skip' }),
    brand,
    h('nav', { 'aria-label': 'Main' }, sections.map(({ id, label }) =>
      h('a', { href: `#/${id}`, 'aria-current': id === current && 'page' },
        h('svg', { viewBox: '0 0 24 24', 'aria-hidden': 'true' }, h('path', { d: icons[id] })), label))),
    h('footer',
      h('a.optional', { href: '/docs' }, 'API reference'),
      themeButton(redraw),
      identity.authentication && button('Sign out', signOut, { class: 'link' }),
      h('small.optional', identity.authentication ? `Signed in as ${identity.name}` : 'Authentication is off'),
      h('small.optional.version', { title: identity.version }, `Version ${identity.version}`)));
}

export function signInForm(failure, signIn) {
  return h('main.gate', h('form.card', { onsubmit: submit((values) => signIn(values.token.trim())) },
    brand,
    h('h1', 'Sign in'),
    input('Token', 'token', {
      type: 'password', required: true, autofocus: true,
      hint: "The server's admin token, a token made with it, or a JWT from its issuer. It is kept until this tab closes.",
    }),
    failure && notice('bad', failure),
    h('button.primary', 'Sign in')));
}
