// The pieces that pages are made of.

import { addressOfRecord } from '../lib/address.js';
import { fieldsOf } from '../lib/diff.js';
import { h } from '../lib/dom.js';
import { fromNow } from '../lib/text.js';

/** @import {Attributes, Content} from '../lib/dom.js' */
/** @typedef {'good' | 'warn' | 'bad' | 'info' | 'plain'} Tone */

/** @param {Content} text @param {Tone} tone */
export const badge = (text, tone = 'plain') => h('span', `badge ${tone}`, text);

/** @param {Content} text */
export const code = (text) => h('code', '', text);

/** @param {Content[]} text */
export const muted = (...text) => h('span', 'muted', ...text);

/** A second line in a cell. @param {Content} text */
export const note = (text) => text && h('div', 'note', text);

/** @param {string} href @param {Content} text @param {string} kind */
export const link = (href, text, kind = '') => h('a', { href, class: kind || undefined }, text);

/** A long id wraps before a slash, if it can. @param {string} href @param {string} id */
export const idLink = (href, id) => link(href, id.split(/(?=\/)/).map((segment, i) => [i > 0 && h('wbr'), segment]), 'id');

/** @param {string} name A record's, as in "apps/shop/web". */
export function recordLink(name) {
  const href = addressOfRecord(name);
  return href ? idLink(href, name) : h('span', 'id', name);
}

/** @param {string} text @param {() => void} onclick @param {Attributes} attributes */
export const button = (text, onclick, attributes = {}) => h('button', { type: 'button', 'data-key': text, onclick, ...attributes }, text);

/** @param {string | undefined} timestamp */
export function time(timestamp) {
  return timestamp && h('time', { datetime: timestamp, title: new Date(timestamp).toLocaleString() }, fromNow(timestamp));
}

/** @param {string} title @param {Content} about @param {Content[]} actions */
export function pageHead(title, about, ...actions) {
  return h('header', 'page-head', h('div', '', h('h1', { tabindex: -1 }, title), h('p', 'muted', about)), h('div', 'actions', ...actions));
}

/** @param {string} title @param {Content} beside @param {Content[]} content */
export function card(title, beside, ...content) {
  return h('section', { class: 'card', 'data-key': title, 'aria-label': title },
    h('header', '', h('h2', '', title), h('div', 'actions', beside)), ...content);
}

/** @param {string} title @param {Content[]} advice */
export const empty = (title, ...advice) => h('div', { class: 'empty', 'data-key': 'empty' }, h('strong', '', title), h('p', '', ...advice));

/** @param {Tone} tone @param {Content} text @param {Content} action */
export function notice(tone, text, action = undefined) {
  return h('div', { class: `notice ${tone}`, role: tone === 'bad' ? 'alert' : 'status', 'data-key': 'notice' }, h('div', '', text), action);
}

/**
 * On a narrow screen each row becomes a block, whose cells are labelled with their columns.
 * @template Row
 * @param {readonly Row[]} rows @param {(row: Row) => string} key
 * @param {Record<string, (row: Row) => Content>} columns
 */
export function table(rows, key, columns) {
  const entries = Object.entries(columns);
  return h('table', 'rows',
    h('thead', '', h('tr', '', entries.map(([title]) => h('th', { scope: 'col' }, title)))),
    h('tbody', '', rows.map((row) => h('tr', { 'data-key': key(row) },
      entries.map(([title, cell]) => h('td', { 'data-label': title }, h('div', '', cell(row))))))));
}

/** @param {[string, Content][]} pairs Those without a value are left out. */
export function facts(pairs) {
  return h('dl', 'facts', pairs.filter(([, value]) => value).map(([name, value]) => [h('dt', '', name), h('dd', '', value)]));
}

/** Shows every field that is set, so that none is hidden for being new. @param {object} record @param {string[]} omit */
export function fields(record, omit = []) {
  const set = [...fieldsOf(record, omit)];
  return set.length > 0 && facts(set.map(([name, lines]) => [name, code(lines.join('\n'))]));
}

/** @param {object} record @param {string[]} omit */
export function allSettings(record, omit) {
  const settings = fields(record, omit);
  return settings && h('details', 'more', h('summary', '', 'All settings'), settings);
}

/** @param {string} text @param {HTMLElement} control @param {string} hint */
export function labelled(text, control, hint = '') {
  return h('div', 'field', h('label', '', h('span', 'label', text), control), note(hint));
}

/** @param {Attributes} attributes */
export const input = (attributes) => h('input', { autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...attributes });

/** @param {Attributes} attributes @param {Record<string, string>} options Texts, by value. */
export function select(attributes, options) {
  return h('select', attributes, Object.entries(options).map(([value, text]) => h('option', { value }, text)));
}

/** A form that is handled here, and never sent by the browser. @param {string} kind @param {() => void} submit @param {Content[]} content */
export function form(kind, submit, ...content) {
  /** @param {Event} event */
  const onsubmit = (event) => {
    event.preventDefault();
    submit();
  };
  return h('form', { class: kind, onsubmit }, ...content);
}
