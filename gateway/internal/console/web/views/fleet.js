// What each proxy runs, beside what it should.

import { allPages } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, enumWords } from '../lib/text.js';
import { findingList } from '../ui/findings.js';
import { AGENT_POLL_MS, afterTyping, live, searchBox } from '../ui/live.js';
import { allSettings, badge, card, code, empty, facts, form, muted, note, notice, pageHead, table, time } from '../ui/parts.js';
import { rolloutProgress } from './rollout.js';

/** @import {View} from '../ui/live.js' */
/** @import {Tone} from '../ui/parts.js' */

const AGENTS_IN_A_GROUP = 50;

/** Those that need attention first. @type {Map<Api.Agent['state'], Tone>} */
const STATES = new Map([
  ['STATE_REJECTED', 'bad'], ['STATE_UNKNOWN', 'warn'], ['STATE_WAITING', 'warn'], ['STATE_UPDATING', 'info'], ['STATE_DISCONNECTED', 'plain'],
  ['STATE_STAGED', 'info'], ['STATE_LIVE', 'good'],
]);

/** @param {Api.Agent['state']} state */
export const agentState = (state) => badge(enumWords(state), STATES.get(state));

/** @param {Api.Agent[]} agents */
function agentTable(agents) {
  const order = [...STATES.keys()];
  const sorted = agents.toSorted((a, b) => order.indexOf(a.state) - order.indexOf(b.state) || b.findings.length - a.findings.length);
  const more = agents.length - AGENTS_IN_A_GROUP;
  return h('div', 'agents', table(sorted.slice(0, AGENTS_IN_A_GROUP), (agent) => agent.id, {
    Agent: (agent) => [h('div', 'badges', h('span', 'id', agent.id), agent.canary && badge('canary', 'info')), note([agent.program, agent.address].filter(Boolean).join(' · '))],
    State: (agent) => [agentState(agent.state), agent.message && h('pre', `message ${STATES.get(agent.state)}`, agent.message), findingList(agent.findings)],
    Live: (agent) => h('span', { class: agent.liveDigest === agent.desiredDigest ? 'figure' : 'figure bad-text', title: agent.liveDigest }, agent.liveRevision),
    Desired: (agent) => h('span', { class: 'figure', title: agent.desiredDigest }, agent.desiredRevision),
    Reloads: (agent) => [agent.reloads, note(agent.reloadReason), note(agent.repairs !== '0' && count(Number(agent.repairs), 'repair'))],
    Reported: (agent) => time(agent.reportTime),
  }), more > 0 && h('div', 'pager muted', `${count(more, 'more agent')} in no worse a state. Search to find one.`));
}

/** @param {Api.Agent[]} agents */
function stateCounts(agents) {
  const byState = Map.groupBy(agents, (agent) => agent.state);
  return [...byState].map(([state, those]) => badge(`${those.length} ${enumWords(state)}`, STATES.get(state)));
}

/** @param {Api.ProxyGroup} group */
function groupFacts(group) {
  const { hosts = [], paths = [], expression = '' } = group.defaultAcl ?? {};
  return [
    facts([
      ['Listeners', group.template ? 'As its template says' : h('div', 'badges', group.listeners.map(({ name, bind, tls }) => h('span', 'listener', name, ' ', code(bind), tls && [' ', badge('TLS', 'good')])))],
      ['Default ACL', group.defaultAcl ? code([...hosts, ...paths, expression].join(' ').trim()) : muted('None')],
      ['Rollout', group.status?.rollout && rolloutProgress(group.id, group.status.rollout)],
    ]),
    allSettings(group, ['id', 'template']),
    findingList(group.status?.findings),
  ];
}

/** @param {Api.ListAgentsResponse} page */
function rendererNotices({ position, renderers, incomplete }) {
  return [
    !position && notice('warn', 'The renderer has not read the registry yet.'),
    renderers.filter((r) => r.stalled).map((r) => notice('bad', `Renderer ${r.id} is stalled at revision ${r.position?.revision ?? 0}: ${r.stalled}`)),
    incomplete && notice('warn', `Agents of other renderers may be missing: ${incomplete}`),
  ];
}

/** @returns {View} */
export function fleetView() {
  const search = searchBox('agent', 'Search agents by id or address');
  const body = live(async () => {
    const [agentPages, groupPages] = await Promise.all([allPages('agents'), allPages('groups')]);
    const byTarget = Map.groupBy(agentPages.flatMap((page) => page.agents), (agent) => agent.target);
    const groups = new Map(groupPages.flatMap((page) => page.groups).map((group) => [`groups/${group.id}`, group]));
    const text = search.value.trim().toLowerCase();
    const cards = [...new Set([...groups.keys(), ...byTarget.keys()])].map((target) => {
      const [group, agents] = [groups.get(target), byTarget.get(target) ?? []];
      const found = agents.filter((agent) => `${agent.id} ${agent.address}`.toLowerCase().includes(text));
      return card(target.replace(/^groups\//, 'Group ').replace(/^ensembles\//, 'Ensemble '), stateCounts(agents), group && groupFacts(group),
        found.length > 0 ? agentTable(found) : agents.length > 0 ? empty('No agent matches')
          : empty('No agent is connected', 'Start one with ', code(`rattan agent haproxy --group ${group?.id} --dir DIR`), '.'));
    });
    return [rendererNotices(agentPages[0]), cards.length > 0 ? cards : h('div', 'card', empty('No proxy groups yet', 'Apply a ProxyGroup, and start an agent for it.'))];
  });
  search.addEventListener('input', afterTyping(body.refresh));
  return {
    title: 'Fleet', refresh: body.refresh, everyMs: AGENT_POLL_MS,
    content: [pageHead('Fleet', 'The revision that each agent runs, beside the one that it should.'), form('filters', body.refresh, search), body.element],
  };
}
