// How far a group's staged rollout has come.

import { call, getOne, recordPath } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { isAdmin } from '../lib/session.js';
import { brief, count, enumWords, sentence } from '../lib/text.js';
import { review } from '../ui/dialog.js';
import { badge, button, note, recordLink, time } from '../ui/parts.js';
import { reportWrite } from '../ui/toast.js';

/** @import {Tone} from '../ui/parts.js' */

const RECORDS_SHOWN = 8;

/** @type {Record<Api.RolloutProgress['state'], Tone>} */
const TONES = { STATE_UNSPECIFIED: 'plain', STATE_DONE: 'good', STATE_TRYING: 'info', STATE_PAUSING: 'info', STATE_STOPPED: 'bad' };

/** @param {string} id */
function confirmPromotion(id) {
  review({
    title: `Send these to all agents of ${id}, whatever the canaries say?`,
    verb: 'Promote',
    danger: true,
    async preview() {
      const { status } = await getOne('groups', id);
      return { findings: status?.findings ?? [], changes: (status?.rollout?.records ?? []).map((record) => ({ record, action: 'STATE_STAGED' })) };
    },
    async commit() {
      /** @type {Api.PromoteProxyGroupResponse} */
      const { revision } = await call('POST', `${recordPath('groups', id)}:promote`, { body: {} });
      void reportWrite('Promoted', revision);
    },
  });
}

/** @param {string} id The group's. @param {Api.RolloutProgress} rollout */
export function rolloutProgress(id, { state, message, canaries, changed, records, firstRevision, promoteTime }) {
  return h('div', 'roll',
    h('div', 'badges', badge(enumWords(state), TONES[state]), sentence(message), promoteTime && h('span', 'muted', 'The rest follow ', time(promoteTime), '.')),
    note(`Canaries: ${brief(canaries, 10) || 'none'}`),
    changed > 0 && h('div', 'note badges', `${count(changed, 'record')} changed, from revision ${firstRevision} on:`, records.slice(0, RECORDS_SHOWN).map(recordLink), changed > RECORDS_SHOWN && '…'),
    changed > 0 && isAdmin() && h('div', '', button('Promote now', () => confirmPromotion(id))));
}
