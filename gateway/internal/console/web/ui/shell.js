// What stands around every page.

import { addressOf } from '../lib/address.js';
import { token } from '../lib/api.js';
import { h, svg } from '../lib/dom.js';
import { countOf, isBamboo, session } from '../lib/session.js';
import { enumWords, number } from '../lib/text.js';
import { showShortcuts } from './keys.js';
import { button, link, note, notice } from './parts.js';

/** @import {Page} from '../pages.js' */

export const brand = () => h('div', 'brand', h('img', { src: 'console/icon.svg', alt: '', width: 26, height: 26 }), 'Rattan', isBamboo() && h('small', '', 'as Bamboo'));

function signOut() {
  token.clear();
  location.reload();
}

/** @param {Page[]} pages @param {string} current @param {boolean} connected */
export function sidebar(pages, current, connected) {
  const { caller, store } = session;
  const named = caller && !caller.name.startsWith('anonymous@');
  return [
    brand(),
    h('nav', { 'aria-label': 'Main' }, pages.map(({ name, title, icon }) => h('a', { href: addressOf(name), 'aria-current': name === current && 'page' },
      svg('svg', { viewBox: '0 0 24 24', 'aria-hidden': 'true' }, svg('path', { d: icon })), title, countOf(name) > 0 && h('span', 'tally', number(countOf(name)))))),
    h('footer', '',
      h('div', 'connection', h('span', `dot ${connected ? 'good' : 'bad'}`, connected ? 'Live' : 'Offline'), h('span', 'muted', `revision ${store?.position?.revision ?? 0}`)),
      named && h('div', 'caller', caller.name, note([enumWords(caller.grant?.role ?? ''), caller.grant?.prefix && ` of ${caller.grant.prefix}`])),
      h('div', 'badges', button('Keys', () => showShortcuts(pages), { class: 'quiet keys' }), token.get() && button('Sign out', signOut, { class: 'quiet' }))),
  ];
}

/** A source that is behind makes every page doubtful, so every page says so. @param {Api.Source[]} sources */
export function sourceNotices(sources) {
  return sources.map(({ id, state, heldApps }) => {
    const trouble = state === 'STATE_STALE' ? 'cannot be read; what was last seen of it is served' : heldApps > 0 && `no longer reports ${number(heldApps)} of its apps, which are still served`;
    return trouble && notice('warn', `The source ${id} ${trouble}.`, link(addressOf('findings'), 'See why'));
  });
}
