// Parts of a page that are read again as things change.

import { remember } from '../lib/address.js';
import { Code, hasCode, messageOf } from '../lib/api.js';
import { fill, h, patch } from '../lib/dom.js';
import { sentence } from '../lib/text.js';
import { button, empty, form, input, notice } from './parts.js';

/** @import {Content} from '../lib/dom.js' */

/**
 * A page. It is refreshed when the store changes, and every everyMs for what moves no revision.
 * @typedef {{title: string, content: Content, refresh?: () => Promise<void>, everyMs?: number, hasEdits?: () => boolean}} View
 */

export const PAGE_SIZE = 50;
/** For pages that show what agents report. */
export const AGENT_POLL_MS = 2000;
const TYPING_PAUSE_MS = 200;

/** Runs a job once the typing pauses. @param {() => void} job */
export function afterTyping(job) {
  let timer = 0;
  return () => {
    clearTimeout(timer);
    timer = window.setTimeout(job, TYPING_PAUSE_MS);
  };
}

/** When a read fails, what was shown stays, and is marked as old. @param {() => Promise<Content>} load */
export function live(load) {
  const trouble = h('div');
  const body = h('div', 'stack', h('div', { class: 'loading', 'data-key': 'loading' }, 'Loading…'));
  let [newest, loaded] = [0, false];
  async function refresh() {
    const turn = ++newest;
    const [content, error] = await load().then((read) => [read, null], (/** @type {unknown} */ cause) => [null, cause]);
    if (turn !== newest) return;
    const missing = hasCode(error, Code.NOT_FOUND);
    const cause = sentence(messageOf(error)).replace(/\.?$/, '.');
    if (!error) patch(body, /** @type {Content} */ (content));
    else if (missing) fill(body, h('div', 'card', empty('Not found', messageOf(error))));
    else if (!loaded) fill(body);
    loaded = !error || (loaded && !missing);
    body.classList.toggle('stale', Boolean(error) && loaded);
    patch(trouble, Boolean(error) && !missing && notice('bad', [cause, loaded && ' Below is what was last read.'], button('Try again', refresh)));
  }
  /** For a new question, which the last answer must not seem to answer. */
  function renew() {
    loaded = false;
    return refresh();
  }
  return { element: h('div', 'stack', trouble, body), refresh, renew };
}

/**
 * A list that the server filters and pages. The filters' names are those of its query, and are kept
 * in the address.
 * @param {URLSearchParams} params
 * @param {(HTMLInputElement | HTMLSelectElement)[]} filters
 * @param {(query: Record<string, string>, filtered: boolean) => Promise<{content: Content, next: string}>} load
 */
export function pagedList(params, filters, load) {
  for (const filter of filters) {
    const value = params.get(filter.name);
    if (value) filter.value = value;
  }
  const chosen = () => Object.fromEntries(filters.map((filter) => [filter.name, filter.value.trim()]));
  let query = chosen();
  /** Those of the pages after the first, up to the one shown. @type {string[]} */
  let tokens = [];
  const list = live(async () => {
    const at = tokens;
    const { content, next } = await load({ ...query, pageSize: String(PAGE_SIZE), pageToken: at.at(-1) ?? '' }, Object.values(query).some(Boolean));
    // A button that is really disabled would drop the focus.
    /** @param {string} text @param {string[] | false} to */
    const step = (text, to) => button(text, () => to && turnTo(to), { 'aria-disabled': String(!to) });
    return h('div', 'card', content, (next || at.length > 0) &&
      h('nav', { class: 'pager', 'aria-label': 'Pages' }, h('span', 'muted', `Page ${at.length + 1}`),
        step('Previous', at.length > 0 && at.slice(0, -1)), step('Next', next !== '' && [...at, next])));
  });
  /** @param {string[]} to */
  function turnTo(to) {
    tokens = to;
    void list.renew().then(() => list.element.getBoundingClientRect().top < 0 && list.element.scrollIntoView());
  }
  function filter() {
    if (!bar.isConnected) return;
    remember((query = chosen()));
    turnTo([]);
  }
  const bar = form('filters', filter, filters);
  bar.addEventListener('input', afterTyping(filter));
  return { element: h('div', 'stack', filters.length > 0 && bar, list.element), refresh: list.refresh };
}

/** @param {string} name @param {string} label */
export const searchBox = (name, label) => input({ name, type: 'search', placeholder: label, 'aria-label': label });
