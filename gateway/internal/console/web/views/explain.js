// What would become of a request, and why.

import { remember } from '../lib/address.js';
import { call } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, enumWords, sentence } from '../lib/text.js';
import { atRecord, findingList } from '../ui/findings.js';
import { AGENT_POLL_MS, live } from '../ui/live.js';
import { badge, card, code, empty, form, input, labelled, muted, note, notice, pageHead, table } from '../ui/parts.js';
import { aclLink, appLink, originBadge, routeMatch, stageBadge } from '../ui/rules.js';
import { agentState } from './fleet.js';

/** @import {Address} from '../lib/address.js' */
/** @import {Content} from '../lib/dom.js' */
/** @import {View} from '../ui/live.js' */
/** @import {Tone} from '../ui/parts.js' */

/** @type {Record<Api.Explanation['outcome'], Tone>} */
const OUTCOMES = {
  OUTCOME_UNSPECIFIED: 'plain', OUTCOME_FORWARDED: 'good', OUTCOME_REDIRECTED: 'info', OUTCOME_UNKNOWN: 'warn',
  OUTCOME_NO_ROUTE: 'bad', OUTCOME_REFUSED: 'bad', OUTCOME_UNAVAILABLE: 'bad',
};

/** @param {string[]} lines */
const sentences = (lines) => lines.map((line) => h('div', '', sentence(line)));

/** @param {Api.Route} route */
function rule(route) {
  return h('div', 'rule', originBadge(route.origin), h('div', 'badges', routeMatch(route), route.acl && aclLink(route.acl),
    route.templateLine > 0 && muted(`line ${route.templateLine} of the template`)));
}

/** @param {Api.TaskHealth} task */
function health({ up, down, problems, unchecked }) {
  if (unchecked && up > 0 && down === 0) return h('span', 'dot plain', 'in service, with no health check');
  if (up + down === 0) return [h('span', 'dot plain', 'no agent has said'), problems.map((problem) => note(problem))];
  return [h('span', `dot ${down === 0 ? 'good' : up > 0 ? 'warn' : 'bad'}`, `up on ${up} of ${count(up + down, 'agent')}`), problems.map((problem) => note(problem))];
}

/** @param {Api.Destination} destination */
function destination({ app, backend, share, tasks }) {
  return h('div', 'destination',
    h('div', 'badges', app && appLink(app), share < 1 && badge(`${Number((100 * share).toFixed(2))}%`, 'info'), muted('backend ', code(backend))),
    tasks.length === 0 ? note('It has no task.') : h('div', 'card', table(tasks, (task) => task.id, {
      Task: (task) => task.id, Address: (task) => code(task.address), Weight: (task) => task.weight, Health: health,
    })));
}

/** @param {Api.Explanation} told */
function agents({ agents: all, liveAgents, otherAgents }) {
  if (liveAgents + otherAgents === 0) return h('span', 'dot bad', 'none is connected');
  return [
    h('span', `dot ${otherAgents > 0 ? 'warn' : 'good'}`, `${liveAgents} of ${liveAgents + otherAgents} run these files`),
    all.filter((agent) => agent.state !== 'STATE_LIVE' && agent.state !== 'STATE_STAGED')
      .map((agent) => h('div', 'badges', agent.id, agentState(agent.state), muted(`at revision ${agent.liveRevision}`), note(agent.message))),
  ];
}

/** @param {Api.Explanation} told */
function explanation(told) {
  /** @type {[string, Content][]} */
  const way = [
    ['Firewalls', told.firewalls.length > 0 && sentences(told.firewalls)],
    ['Listener', h('div', 'badges', told.listener, code(told.bind), muted(`of group ${told.group}`))],
    ['Rule', told.route ? rule(told.route) : muted('None matches')],
    ['Rules that lost', told.lost.length > 0 && told.lost.map(({ route, reason }) => h('div', 'lost', route && rule(route), note(sentence(reason))))],
    ['On the way', told.steps.length > 0 && sentences(told.steps)],
    ['Goes to', told.destinations.length > 0 && told.destinations.map(destination)],
    ['Agents', agents(told)],
  ];
  const outcome = badge([told.status > 0 && `${told.status} `, enumWords(told.outcome)], OUTCOMES[told.outcome]);
  return card([told.group, told.listener].filter(Boolean).join(' · '), [stageBadge(told.stage), told.uncertainties.length > 0 && badge('uncertain', 'warn'), outcome],
    h('p', 'summary', sentence(told.summary)),
    told.uncertainties.length > 0 && notice('warn', sentences(told.uncertainties)),
    h('ol', 'way', way.filter(([, what]) => what).map(([step, what]) => h('li', { 'data-key': step }, h('span', 'muted', step), h('div', '', what)))),
    findingList(told.findings, atRecord));
}

/** @param {Address} address @returns {View} */
export function explainView({ params }) {
  /** @param {string} name @param {string} placeholder */
  const box = (name, placeholder) => input({ name, placeholder, value: params.get(name) ?? '' });
  const boxes = { url: box('url', 'https://shop.example.com/api'), method: box('method', 'GET'), client: box('client', '203.0.113.7'), group: box('group', 'all') };
  const headers = h('textarea', { rows: 2, placeholder: 'X-Beta: 1', spellcheck: 'false' });
  const typed = () => Object.fromEntries(Object.values(boxes).map(({ name, value }) => [name, value.trim()]));
  let asked = { fields: typed(), headers: /** @type {string[]} */ ([]) };
  const answer = live(async () => {
    if (!asked.fields['url']) return h('div', 'card', empty('Give a URL', 'The answer comes from the files that the proxies are sent. No request is made.'));
    /** @type {Api.ExplainResponse} */
    const { explanations } = await call('POST', 'routes:explain', { body: { ...asked.fields, headers: asked.headers } });
    return explanations.length > 0 ? explanations.map(explanation) : h('div', 'card', empty('No listener could take this request'));
  });
  function ask() {
    asked = { fields: typed(), headers: headers.value.split('\n').filter((line) => line.trim()) };
    // The browser keeps addresses, so headers and the URL's login stay out of it.
    remember({ ...asked.fields, url: boxes.url.value.trim().replace(/^(\w+:\/\/)?[^/?#]*@/, '$1') });
    void answer.renew();
  }
  const question = form('card', ask,
    h('div', 'question', labelled('URL', boxes.url), h('button', 'primary', 'Explain')),
    h('details', { class: 'more', open: ['method', 'client', 'group'].some((name) => params.has(name)) }, h('summary', '', 'Method, client and headers'),
      h('div', 'question', labelled('Method', boxes.method), labelled("Client's address", boxes.client), labelled('Group', boxes.group), labelled('Headers', headers))));
  return {
    title: 'Explain', refresh: answer.refresh, everyMs: 2 * AGENT_POLL_MS,
    content: [pageHead('Explain', 'Which rule takes a request, which lose, and where it ends.'), question, answer.element],
  };
}
