// The ACL form. Whatever has no input of its own is kept, as JSON, in the last field.

import { messageOf } from '../lib/api.js';
import { BOOKKEEPING, isDefault, isObject } from '../lib/diff.js';
import { h, patch } from '../lib/dom.js';
import { sentence } from '../lib/text.js';
import { findingList } from '../ui/findings.js';
import { note } from '../ui/parts.js';
import { appId, flag, json, list, shares, text, whole } from './acl-controls.js';

/** @import {Control} from './acl-controls.js' */
/** @typedef {Record<string, unknown>} Draft An ACL as it is to be written. */
/** @typedef {{path: string, label: string, control: Control, hint?: string, half?: boolean, shown?: (has: (path: string) => boolean) => boolean}} Field */
/** @typedef {{title: string, folded?: boolean, fields: Field[]}} Group */

/** The path of the field that holds all the rest. */
const REST = '';
const OUTPUT_ONLY = [...BOOKKEEPING, 'origin', 'yieldedRoutes'];

/** @returns {Group[]} */
export function aclFields() {
  const app = appId();
  /** @param {string} path @returns {Field['shown']} */
  const under = (path) => (has) => has(path);
  return [{
    title: 'Requests', fields: [
      { path: 'id', label: 'Id', control: text('such as shop-api') },
      { path: 'hosts', label: 'Hosts', control: list('such as shop.example.com *.shop.example.com'), hint: 'With spaces between. All of hosts, paths and expression that are given must match.' },
      { path: 'paths', label: 'Paths', control: list('such as /api', /,?\s+/), hint: 'Prefixes, by whole segments: /api matches /api/x, and not /api-v2.' },
      { path: 'expression', label: 'Expression', control: text('such as hdr(x-beta) -m found'), hint: 'One HAProxy ACL. Changing it costs a reload.' },
      { path: 'priority', label: 'Priority', control: whole('0'), hint: 'Of the ACLs with an expression, the highest is tried first.', shown: (has) => has('expression') || has('priority') },
    ],
  }, {
    title: 'Destination', fields: [
      { path: 'app', label: 'App', control: app, half: true, shown: (has) => !has('split') },
      { path: 'port', label: 'Port', control: text('the first'), hint: 'Its name, or its index from 0.', half: true },
      { path: 'split', label: '', control: shares(app.read) },
      { path: 'splitByClient', label: 'Keep each client with one app', control: flag(), shown: under('split') },
    ],
  }, {
    title: 'Where it applies', folded: true, fields: [
      { path: 'groups', label: 'Groups', control: list('all that serve the app'), half: true },
      { path: 'listeners', label: 'Listeners', control: list('all'), half: true },
    ],
  }, {
    title: 'Policy', folded: true, fields: [
      { path: 'policy.allowSources', label: 'Allow only from', control: list('such as 10.0.0.0/8') },
      { path: 'policy.rateLimit.requests', label: 'Rate limit', control: whole('no limit'), hint: 'Requests of one client at one proxy.', half: true },
      { path: 'policy.rateLimit.period', label: 'Period', control: text('1s'), hint: '1s, 10s, 1m or 1h.', half: true, shown: under('policy.rateLimit.requests') },
      { path: 'policy.rateLimit.shared', label: 'Count all clients together', control: flag(), shown: under('policy.rateLimit.requests') },
      { path: 'policy.redirectToHttps', label: 'Redirect to HTTPS', control: flag() },
      { path: 'policy.rewrite', label: 'Rewrite the start of the path', control: flag({}) },
      { path: 'policy.rewrite.from', label: 'From', control: text('the path that matched'), half: true, shown: under('policy.rewrite') },
      { path: 'policy.rewrite.to', label: 'To', control: text('/'), half: true, shown: under('policy.rewrite') },
      { path: 'policy.rewrite.redirects', label: "Turn the path back in the app's redirects", control: flag(), shown: under('policy.rewrite') },
    ],
  }, {
    title: 'All other fields', folded: true, fields: [
      { path: REST, label: 'As JSON', control: json('such as {"policy": {"requestHeaders": {"set": {"X-Team": "shop"}}}}'), hint: 'Such as passwords, headers and HSTS. ******** keeps what is stored.' },
    ],
  }];
}

/** A service of Bamboo's is an app's id, one rule and settings. @returns {Group[]} */
export function serviceFields() {
  return [{
    title: 'Service', fields: [
      { path: 'app', label: 'App', control: appId(), hint: 'It need not exist yet.' },
      { path: 'expression', label: 'Rule', control: text('such as hdr(host) -i shop.example.com'), hint: 'One HAProxy ACL.' },
    ],
  }, {
    title: 'Settings for the template', folded: true, fields: [{ path: 'bamboo.config', label: 'As JSON', control: json('such as {"Name": "value"}') }],
  }];
}

/** @param {unknown} value @param {string} path */
const valueAt = (value, path) => path.split('.').reduce((at, key) => (isObject(at) ? at[key] : undefined), value);

/** @param {Draft} draft @param {string} path @param {unknown} value */
function setAt(draft, path, value) {
  const keys = path.split('.');
  const last = keys.pop() ?? '';
  const parent = keys.reduce((at, key) => {
    const inner = at[key];
    return isObject(inner) ? inner : (at[key] = {});
  }, draft);
  // A checkbox's empty message must not drop what the JSON field has in it.
  if (!isObject(value) || !isObject(parent[last])) parent[last] = value;
}

/**
 * Returns what the paths do not cover, without defaults. A part that no path leads into stays whole.
 * @param {Draft} record @param {string[]} paths @returns {Draft | undefined}
 */
function without(record, paths) {
  const left = Object.entries(record).flatMap(([key, value]) => {
    const inner = paths.filter((path) => path.startsWith(`${key}.`)).map((path) => path.slice(key.length + 1));
    if (inner.length > 0 && isObject(value)) value = without(value, inner);
    else if (paths.includes(key)) return [];
    return isDefault(value) ? [] : [[key, value]];
  });
  return left.length > 0 ? Object.fromEntries(left) : undefined;
}

/** @param {Control} control @returns {{value?: unknown, error?: string}} */
function tryReading(control) {
  try {
    return { value: control.read() };
  } catch (error) {
    return { error: messageOf(error) };
  }
}

/** @param {Field} field @param {number} index */
function draw(field, index) {
  const { control, label, hint } = field;
  const box = control.element.querySelector('input') ?? control.element;
  const messages = h('div', { id: `messages-${index}` });
  box.setAttribute('aria-describedby', messages.id);
  const caption = h('span', 'label', label);
  const body = !label ? control.element : box.matches('[type=checkbox]') ? h('label', 'check', box, caption) : h('label', '', caption, control.element);
  return { ...field, box, messages, loaded: '{}', element: h('div', field.half ? 'field half' : 'field', body, note(hint), messages) };
}

/** @param {Group[]} layout */
export function aclForm(layout) {
  let index = 0;
  const groups = layout.map((group) => ({ ...group, fields: group.fields.map((field) => draw(field, index++)) }));
  const all = groups.flatMap((group) => group.fields);
  const paths = all.map((field) => field.path).filter((path) => path !== REST);
  /** @param {(typeof all)[number]} field */
  const state = (field) => JSON.stringify(tryReading(field.control));
  /** @param {(typeof all)[number]} field */
  const unfold = (field) => field.element.closest('details')?.setAttribute('open', '');
  function showWhatApplies() {
    /** @param {string} path */
    const has = (path) => all.some((field) => field.path === path && state(field) !== '{}');
    for (const field of all) field.element.hidden = field.shown ? !field.shown(has) : false;
  }
  const element = h('div', { oninput: showWhatApplies }, groups.map(({ title, folded, fields }) => {
    const grid = h('div', 'grid', fields.map((field) => field.element));
    return folded ? h('details', 'group', h('summary', '', title), grid) : h('fieldset', 'group', h('legend', '', title), grid);
  }));

  return {
    element,
    hasEdits: () => all.some((field) => state(field) !== field.loaded),

    /** Shows a record. A field that was edited keeps its edit. @param {Draft} record */
    load(record) {
      for (const field of all) {
        const edit = state(field) === field.loaded ? undefined : tryReading(field.control);
        if (edit?.error) continue;
        const value = field.path === REST ? without(record, [...paths, ...OUTPUT_ONLY]) : valueAt(record, field.path);
        field.control.write(isDefault(value) ? undefined : value);
        field.loaded = state(field);
        if (edit) field.control.write(edit.value);
        if (state(field) !== '{}') unfold(field);
      }
      showWhatApplies();
    },

    /** @param {string} path */
    lock: (path) => all.find((field) => field.path === path)?.box.setAttribute('readonly', ''),

    /** Returns the draft, or nothing after marking the fields that cannot be read. */
    read() {
      const values = all.filter((field) => !field.element.hidden).map((field) => ({ field, ...tryReading(field.control) }));
      const rest = values.find(({ field }) => field.path === REST);
      const draft = isObject(rest?.value) ? rest.value : {};
      // The JSON may add to a message whose box is checked.
      const doubled = paths.find((path) => valueAt(draft, path) !== undefined && !values.some(({ field, value }) => field.path === path && isObject(value)));
      if (rest && doubled) rest.error = `the form has a field of its own for ${doubled}`;
      for (const { field, value } of values) if (field.path !== REST && value !== undefined) setAt(draft, field.path, value);
      if (!values.some(({ error }) => error)) return draft;
      for (const { field, error } of values) {
        patch(field.messages, error && h('div', 'note bad-text', sentence(error)));
        field.box.ariaInvalid = String(Boolean(error));
        if (error) unfold(field);
      }
      return undefined;
    },

    /** Puts findings under their fields, and returns the others. @param {Api.Finding[]} findings */
    mark(findings) {
      const byField = Map.groupBy(findings, (f) => all.findLast(({ path, element: { hidden } }) => !hidden && path !== REST && `${f.field.replace(/\[/, '.')}.`.startsWith(`${path}.`)));
      for (const field of all) {
        const own = byField.get(field);
        patch(field.messages, findingList(own, () => undefined));
        field.box.ariaInvalid = String(own?.some((f) => f.severity === 'SEVERITY_ERROR') ?? false);
        if (own) unfold(field);
      }
      return byField.get(undefined) ?? [];
    },
  };
}
