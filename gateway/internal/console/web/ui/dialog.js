// Modal dialogs, and the review that every write goes through.

import { messageOf } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { changeList, linesOf } from './changes.js';
import { atRecord, failure, findingCounts, findingList } from './findings.js';
import { button, empty, notice } from './parts.js';
import { toast } from './toast.js';

/** @import {Content} from '../lib/dom.js' */
/** @import {Change} from './changes.js' */
/** @typedef {{changes: Change[], findings: Api.Finding[]}} Preview */

/** @param {string} title @param {Content} content @param {HTMLButtonElement} [action] */
export function openDialog(title, content, action) {
  const dialog = h('dialog', { 'aria-label': title, onclose: () => dialog.remove() },
    h('header', '', h('h2', '', title)), h('div', 'dialog-body stack', content),
    h('footer', 'actions', button(action ? 'Cancel' : 'Close', () => dialog.close(), { autofocus: true }), action));
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** @param {Api.ApplyResponse[]} parts @returns {Preview} */
export function previewOf(parts) {
  return {
    changes: parts.flatMap((part) => part.results).filter((result) => result.action !== 'ACTION_UNCHANGED'),
    findings: parts.flatMap((part) => part.findings),
  };
}

/** @param {Preview} preview */
const effectOf = (preview) => JSON.stringify(preview.changes.map((change) => [change.record, change.action, linesOf(change)]));

/**
 * Shows what a write would do, and makes it once that is confirmed. The preview is made again just
 * before, so that what others have written meanwhile is not changed unseen.
 * @param {{title: string, verb: string, danger?: boolean, options?: HTMLElement, preview: () => Promise<Preview>, commit: () => Promise<void>}} write
 */
export function review({ title, verb, danger, options, preview, commit }) {
  const body = h('div', 'stack');
  const confirm = button(verb, () => void attempt(true), { class: danger ? 'primary danger' : 'primary' });
  const dialog = openDialog(title, [options, body], confirm);
  let [shown, newest] = ['', 0];

  /** @param {boolean} confirmed */
  async function attempt(confirmed) {
    const turn = ++newest;
    confirm.disabled = true;
    if (!confirmed) fill(body, h('div', 'loading', 'Checking…'));
    try {
      const now = await preview();
      if (turn !== newest || !dialog.open) return;
      const effect = effectOf(now);
      if (confirmed && effect === shown) {
        await commit();
        return dialog.close();
      }
      shown = effect;
      fill(body, confirmed && notice('warn', 'Something has changed meanwhile. Nothing was written; this is what would happen now.'),
        h('div', 'badges', findingCounts(now.findings)),
        now.changes.length > 0 ? changeList(now.changes) : empty('Nothing would change'), findingList(now.findings, atRecord));
      confirm.disabled = now.changes.length === 0;
    } catch (error) {
      if (confirmed && !dialog.open) toast('bad', messageOf(error));
      if (turn === newest) fill(body, failure(error), h('div', '', button('Check again', () => void attempt(false))));
    }
  }
  options?.addEventListener('change', () => void attempt(false));
  void attempt(false);
}
