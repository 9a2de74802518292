import { call, messageOf } from '../lib/api.js';
import { fill, h } from '../lib/dom.js';
import { offers } from '../lib/session.js';
import { count } from '../lib/text.js';
import { button } from './parts.js';

/** @import {Tone} from './parts.js' */

const GOOD_NEWS_MS = 8000;

export const toasts = h('div', { class: 'toasts', 'aria-live': 'polite' });

/** Anything but good news stays until it is dismissed. @param {Tone} tone @param {string} text */
export function toast(tone, text) {
  const element = h('div', `notice ${tone}`, h('div', '', text), button('Dismiss', () => element.remove()));
  fill(toasts, element);
  if (tone === 'good') setTimeout(() => element.remove(), GOOD_NEWS_MS);
}

/**
 * Says that a write was stored, and then what the agents made of it.
 * @param {string} done Such as "Saved". @param {string} revision
 */
export async function reportWrite(done, revision) {
  const stored = `${done} as revision ${revision}.`;
  if (!offers('WaitForAgents')) return toast('good', `${done}.`);
  toast('info', `${stored} Waiting for the agents…`);
  try {
    /** @type {Api.WaitForAgentsResponse} */
    const answer = await call('POST', 'agents:wait', { body: { revision, timeout: '30s' } });
    const rejection = answer.agents.find((agent) => agent.state === 'STATE_REJECTED');
    if (rejection) toast('bad', `${stored} Rejected by ${count(answer.rejected, 'agent')}: ${rejection.message}`);
    else if (!answer.complete) toast('warn', `${stored} After 30 seconds it is live on ${answer.live} of ${count(answer.live + answer.pending, 'agent')}.`);
    else if (answer.live === 0) toast('warn', `${stored} No agent is connected.`);
    else toast('good', `${stored} Live on ${count(answer.live, 'agent')}.`);
  } catch (error) {
    toast('warn', `${stored} Whether it is live is unknown: ${messageOf(error)}`);
  }
}
