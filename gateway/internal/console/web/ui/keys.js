// Keyboard shortcuts. Everything can also be reached with Tab.

import { addressOf } from '../lib/address.js';
import { h } from '../lib/dom.js';
import { mayEdit } from '../lib/session.js';
import { openDialog } from './dialog.js';

/** @import {Page} from '../pages.js' */

/** @param {Page[]} pages */
export function showShortcuts(pages) {
  const shortcuts = [['/', 'Search'], ['j', 'Next row'], ['k', 'Previous row'], ['n', 'New ACL'], ['Esc', 'Leave a field, or close a dialog'], ['?', 'This list'],
    ...pages.map(({ key, title }) => [`g ${key}`, title])];
  openDialog('Keys', h('dl', 'facts', shortcuts.map(([keys, what]) => [h('dt', '', h('kbd', '', keys)), h('dd', '', what)])));
}

/** @param {1 | -1} step */
function moveToRow(step) {
  const rows = [...document.querySelectorAll('main .rows tbody tr')].filter((row) => row.querySelector('a'));
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, at + step)]?.querySelector('a')?.focus();
}

/** @param {() => Page[]} pages */
export function listenForKeys(pages) {
  let previous = '';
  /** @type {Record<string, () => void>} */
  const actions = {
    '/': () => /** @type {HTMLElement | null} */ (document.querySelector('main input, main textarea'))?.focus(),
    '?': () => showShortcuts(pages()),
    j: () => moveToRow(1),
    k: () => moveToRow(-1),
    n: () => mayEdit() && (location.hash = addressOf('new-acl')),
  };
  document.addEventListener('keydown', (event) => {
    const { key, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog, .gate')) return;
    if (target instanceof HTMLElement && target.matches('input, textarea, select')) {
      if (key !== 'Escape') return;
      event.preventDefault();
      return target.blur();
    }
    const page = previous === 'g' && pages().find((candidate) => candidate.key === key);
    const action = page ? () => (location.hash = addressOf(page.name)) : actions[key];
    previous = key;
    if (!action) return;
    event.preventDefault();
    action();
  });
}
