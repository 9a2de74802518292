// The inputs of the ACL form. Each turns one JSON value into something to edit, and back.

import { get, messageOf } from '../lib/api.js';
import { isObject } from '../lib/diff.js';
import { fill, h } from '../lib/dom.js';
import { afterTyping } from '../ui/live.js';
import { button, input } from '../ui/parts.js';

/**
 * Undefined stands for a field that is not set. Read throws if what was typed is no value.
 * @typedef {{element: HTMLElement, read: () => unknown, write: (value: unknown) => void}} Control
 */

const SUGGESTIONS = 10;
let suggestionLists = 0;

/** @param {HTMLInputElement | HTMLTextAreaElement} element @param {(text: string) => unknown} parse @param {(value: unknown) => string} print @returns {Control} */
function typed(element, parse, print = String) {
  /** What was not edited is saved as it was, whatever parsing its text would give. @type {{value: unknown, text: string}} */
  let written = { value: undefined, text: '' };
  return {
    element,
    read() {
      if (element.value === written.text) return structuredClone(written.value);
      return element.value.trim() === '' ? undefined : parse(element.value.trim());
    },
    write(value) {
      element.value = value ? print(value) : '';
      written = { value: value || undefined, text: element.value };
    },
  };
}

/** @param {string} placeholder */
export const text = (placeholder) => typed(input({ placeholder }), String);

/** @param {string} given */
function parseWhole(given) {
  if (!/^-?\d{1,10}$/.test(given)) throw new Error(`"${given}" is not a whole number`);
  return Number(given);
}

/** @param {string} placeholder */
export const whole = (placeholder) => typed(input({ placeholder }), parseWhole);

/** @param {string} placeholder @param {RegExp} separator */
export function list(placeholder, separator = /[\s,]+/) {
  return typed(input({ placeholder }), (given) => given.split(separator).filter(Boolean), (items) => [items].flat().join(' '));
}

/** @param {string} placeholder */
export function json(placeholder) {
  /** @param {string} given */
  function parse(given) {
    try {
      /** @type {unknown} */
      const value = JSON.parse(given);
      if (isObject(value)) return value;
    } catch (error) {
      throw new Error(`this is not JSON: ${messageOf(error)}`);
    }
    throw new Error('this is not a JSON object');
  }
  return typed(h('textarea', { placeholder, rows: 5, spellcheck: 'false' }), parse, (value) => JSON.stringify(value, null, 2));
}

/** @param {true | {}} whenChecked An empty message, for one that does something by being there. @returns {Control} */
export function flag(whenChecked = true) {
  const element = h('input', { type: 'checkbox' });
  return { element, read: () => (element.checked ? structuredClone(whenChecked) : undefined), write: (value) => void (element.checked = Boolean(value)) };
}

/** An app's id, with suggestions from the server. @param {string} [label] @returns {Control} */
export function appId(label) {
  const options = h('datalist', { id: `apps-${++suggestionLists}` });
  const suggest = afterTyping(async () => {
    const page = await get('apps', { search: box.value, pageSize: SUGGESTIONS }).catch(() => undefined);
    fill(options, page?.apps.map((app) => h('option', { value: app.id })));
  });
  const box = input({ placeholder: 'such as /shop/web', list: options.id, 'aria-label': label, oninput: suggest });
  return { ...typed(box, String), element: h('div', '', box, options) };
}

/** The rows of a split. @param {() => unknown} firstApp The app that a new split starts with. @returns {Control} */
export function shares(firstApp) {
  /** @type {{element: HTMLElement, read: () => object}[]} */
  let rows = [];
  const table = h('div', 'shares');
  const changed = () => table.dispatchEvent(new Event('input', { bubbles: true }));
  /** @param {unknown} given */
  function add(given) {
    const share = isObject(given) ? given : {};
    const [app, port, weight] = [appId('App of the share'), text('port'), whole('weight 0')];
    port.element.ariaLabel = 'Port of the share';
    weight.element.ariaLabel = 'Weight';
    app.write(share['app']);
    port.write(share['port']);
    weight.write(share['weight']);
    const remove = button('Remove', () => {
      rows = rows.filter((other) => other !== row);
      row.element.remove();
      more.focus();
      changed();
    });
    const row = {
      element: h('div', 'share', app.element, port.element, weight.element, remove),
      read: () => ({ ...share, app: app.read(), port: port.read(), weight: weight.read() }),
    };
    rows.push(row);
    table.append(row.element);
  }
  const more = button('Add an app to a split', () => {
    if (rows.length === 0) add({ app: firstApp(), weight: 90 });
    add({ weight: 10 });
    rows.at(-1)?.element.querySelector('input')?.focus();
    changed();
  });
  return {
    element: h('div', '', h('div', { class: 'share captions', 'aria-hidden': 'true' }, ['App', 'Port', 'Weight'].map((name) => h('span', 'label', name))), table, more),
    read: () => (rows.length > 0 ? rows.map((row) => row.read()) : undefined),
    write(value) {
      rows = [];
      fill(table);
      if (Array.isArray(value)) value.forEach(add);
    },
  };
}
