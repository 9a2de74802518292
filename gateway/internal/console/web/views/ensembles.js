// ZooKeeper ensembles: who leads, whether there is a quorum, and how far a roll has come.

import { allPages, call, messageOf, recordPath } from '../lib/api.js';
import { h, svg } from '../lib/dom.js';
import { isAdmin } from '../lib/session.js';
import { count, enumWords, sentence } from '../lib/text.js';
import { findingList } from '../ui/findings.js';
import { AGENT_POLL_MS, live } from '../ui/live.js';
import { badge, button, card, code, empty, note, pageHead, table } from '../ui/parts.js';
import { toast } from '../ui/toast.js';

/** @import {View} from '../ui/live.js' */
/** @import {Tone} from '../ui/parts.js' */

/** @type {Record<Api.MemberStatus['mode'], Tone>} */
const MODE_TONES = { MODE_UNSPECIFIED: 'plain', MODE_DOWN: 'bad', MODE_LOOKING: 'warn', MODE_FOLLOWER: 'good', MODE_LEADER: 'good', MODE_OBSERVER: 'info' };
/** @type {Record<Api.RollProgress['state'], Tone>} */
const ROLL_TONES = { STATE_UNSPECIFIED: 'plain', STATE_UNATTENDED: 'plain', STATE_ROLLING: 'info', STATE_WAITING: 'warn', STATE_FAILED: 'bad', STATE_SETTLED: 'good' };

/** @param {Api.MemberStatus} member */
const modeOf = ({ mode }) => (mode === 'MODE_UNSPECIFIED' ? 'unknown' : enumWords(mode));

/** Draws the members on a ring, with a line from the leader to each that it serves. @param {Api.MemberStatus[]} members */
function ring(members) {
  const radius = members.length === 1 ? 0 : Math.max(84, members.length * 14);
  const placed = members.map((member, i) => {
    const angle = (2 * Math.PI * i) / members.length;
    return { member, x: Math.round(radius * Math.sin(angle)), y: Math.round(-radius * Math.cos(angle)) };
  });
  const leader = placed.find(({ member }) => member.mode === 'MODE_LEADER');
  const [side, top, bottom] = [radius + 50, -radius - 50, Math.max(...placed.map(({ y }) => y)) + 56];
  return svg('svg', { class: 'ring', viewBox: `${-side} ${top} ${2 * side} ${bottom - top}`, role: 'img', 'aria-label': members.map((m) => `member ${m.id}: ${modeOf(m)}`).join(', ') },
    leader && placed.filter(({ member }) => member.mode === 'MODE_FOLLOWER' || member.mode === 'MODE_OBSERVER')
      .map(({ member, x, y }) => svg('line', { class: modeOf(member), x1: leader.x, y1: leader.y, x2: x, y2: y })),
    placed.map(({ member, x, y }) => svg('g', { class: `${MODE_TONES[member.mode]} ${modeOf(member)}`, transform: `translate(${x} ${y})` },
      svg('circle', { r: 24 }), svg('text', { class: 'member', y: 6 }, member.id), svg('text', { y: y < 0 ? -32 : 42 }, modeOf(member)))));
}

/** @param {Api.Ensemble} ensemble @param {Api.EnsembleStatus} status */
function quorum(ensemble, status) {
  // The live membership decides. Before there is one, the record's does.
  const servers = status.membership.filter((line) => line.startsWith('server.'));
  const voters = servers.length > 0 ? servers.filter((line) => !/:observer\b/.test(line)).length : ensemble.members.filter((m) => m.role !== 'ROLE_OBSERVER').length;
  const serving = status.members.filter(({ mode }) => mode === 'MODE_LEADER' || mode === 'MODE_FOLLOWER').length;
  const weighted = status.membership.some((line) => line.startsWith('group.')) || ensemble.members.some((m) => m.group !== undefined);
  return h('div', 'quorum',
    h('div', { class: 'votes', 'aria-hidden': 'true' }, Array.from({ length: voters }, (_, i) => h('i', i < serving ? 'good' : ''))),
    note(`${serving} of ${count(voters, 'voter')} seen to serve. ${weighted ? 'Groups and weights decide the quorum.' : `A quorum is ${Math.floor(voters / 2) + 1}.`}`));
}

/** @param {Api.RollProgress} roll */
function progress({ state, message, done, current, remaining }) {
  const steps = done.length + (current ? 1 : 0) + remaining.length;
  return h('div', 'roll',
    h('div', 'badges', h('h3', '', 'Roll'), badge(enumWords(state), ROLL_TONES[state]), steps > 0 && h('span', 'muted', `${done.length} of ${count(steps, 'step')} done`)),
    steps > 0 && h('progress', { max: steps, value: done.length, 'aria-label': 'Steps done' }),
    message && h('p', state === 'STATE_FAILED' ? 'bad-text' : '', sentence(message)),
    steps > 0 ? h('ol', 'steps', done.map((step) => h('li', 'done', step)), current && h('li', { class: 'current', 'aria-current': 'step' }, current), remaining.map((step) => h('li', '', step)))
      : !message && note('No step is left to take.'));
}

/** @param {string} id */
function retry(id) {
  call('POST', `${recordPath('ensembles', id)}:retry`, { body: {} })
    .then(() => toast('good', `The roll of ${id} goes on.`), (/** @type {unknown} */ error) => toast('bad', messageOf(error)));
}

/** @param {Api.Ensemble} ensemble */
function ensembleCard(ensemble) {
  const { id, status } = ensemble;
  if (!status) return undefined;
  const serving = status.quorum === undefined ? badge('quorum unknown') : status.quorum ? badge('has a quorum', 'good') : badge('no quorum', 'bad');
  return card(id, [serving, status.roll?.state === 'STATE_FAILED' && isAdmin() && button('Retry the roll', () => retry(id))],
    h('div', 'ensemble', h('div', '', status.members.length > 0 && ring(status.members), quorum(ensemble, status)), status.roll && progress(status.roll)),
    findingList(status.findings),
    table(status.members, (member) => member.id, {
      Member: (member) => member.id,
      Mode: (member) => [badge(modeOf(member), MODE_TONES[member.mode]), note(member.trouble)],
      Addresses: (member) => code(ensemble.members.find((wanted) => wanted.id === Number(member.id))?.addresses.join('\n') ?? 'is being removed'),
      Agent: (member) => h('span', `dot ${member.agentConnected ? 'good' : 'bad'}`, member.agentConnected ? 'connected' : 'not connected'),
      Settings: (member) => (member.current ? 'current' : member.agentConnected ? 'behind the record' : 'unknown'),
    }));
}

/** @returns {View} */
export function ensemblesView() {
  const body = live(async () => {
    const pages = await allPages('ensembles');
    const cards = pages.flatMap((page) => page.ensembles).map(ensembleCard);
    return cards.length > 0 ? cards : h('div', 'card', empty('No ensembles yet', 'Apply an Ensemble, and start ', code('rattan agent zookeeper'), ' for each member.'));
  });
  return { title: 'Ensembles', refresh: body.refresh, everyMs: AGENT_POLL_MS, content: [pageHead('Ensembles', 'ZooKeeper, as its agents see it now.'), body.element] };
}
