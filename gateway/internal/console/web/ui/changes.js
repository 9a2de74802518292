import { diff, isObject } from '../lib/diff.js';
import { h } from '../lib/dom.js';
import { count, enumWords } from '../lib/text.js';
import { badge, note } from './parts.js';

/** @import {Line} from '../lib/diff.js' */
/** @import {Tone} from './parts.js' */
/** @typedef {{record: string, action: string, before?: object, after?: object, steps?: string[]}} Change Before and after are as Api.Record. */

const MAX_RECORDS = 100;
const MAX_LINES = 2000;
const CONTEXT = 4;

/** @type {Record<string, Tone>} */
const ACTION_TONES = { ACTION_CREATED: 'good', ACTION_UPDATED: 'info', ACTION_DELETED: 'bad' };

/** @param {string} action */
export const actionBadge = (action) => badge(enumWords(action), ACTION_TONES[action]);

/** @param {object | undefined} envelope */
const unwrap = (envelope) => Object.values(envelope ?? {}).find(isObject);

/** @param {Change} change */
export const linesOf = (change) => diff(unwrap(change.before), unwrap(change.after));

/** @param {Line[]} lines */
function diffTable(lines) {
  const near = lines.map((_, i) => lines.slice(Math.max(0, i - CONTEXT), i + CONTEXT + 1).some(({ mark }) => mark !== ' '));
  const rows = lines.flatMap(({ mark, field, text }, i) => {
    if (!near[i]) return near[i - 1] === false ? [] : [h('tr', 'same', h('td'), h('td', { colspan: 2 }, '⋯'))];
    return [h('tr', { ' ': 'same', '-': 'removed', '+': 'added' }[mark], h('td', '', mark), h('td', '', field), h('td', '', text))];
  });
  return [h('table', 'diff', h('tbody', '', rows.slice(0, MAX_LINES))), note(rows.length > MAX_LINES && `${count(rows.length - MAX_LINES, 'more line')} not shown.`)];
}

/** @param {readonly Change[]} changes */
export function changeList(changes) {
  const more = changes.length - MAX_RECORDS;
  return h('div', 'changes', changes.slice(0, MAX_RECORDS).map((change) => {
    const lines = linesOf(change);
    return h('section', { class: 'change', 'data-key': change.record },
      h('header', 'badges', actionBadge(change.action), h('span', 'id', change.record)),
      lines.some(({ mark }) => mark !== ' ') ? diffTable(lines) : note(change.action === 'ACTION_UPDATED' && 'It differs in a masked value.'),
      change.steps?.length ? h('ol', 'note', change.steps.map((step) => h('li', '', step))) : undefined);
  }), note(more > 0 && `And ${count(more, 'more record')}.`));
}
