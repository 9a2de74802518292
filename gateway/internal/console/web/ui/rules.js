// How rules read, wherever they are shown.

import { addressOf } from '../lib/address.js';
import { fieldsOf } from '../lib/diff.js';
import { h } from '../lib/dom.js';
import { brief, enumWords } from '../lib/text.js';
import { findingCounts, findingSummary } from './findings.js';
import { badge, code, idLink, muted, note, table } from './parts.js';

/** Short names for the parts of a policy, as an ACL and then as a route has them. Any other is shown as it is. */
const POLICY_NAMES = new Map([
  ['allowSources', 'allow list'], ['redirectToHttps', 'HTTPS only'], ['rateLimit', 'rate limit'], ['basicAuth', 'password'],
  ['requestHeaders', 'headers'], ['responseHeaders', 'headers'], ['hsts', 'HSTS'],
  ['sources', 'allow list'], ['https', 'HTTPS only'], ['rate', 'rate limit'], ['auth', 'password'],
]);

/** @param {string[]} parts */
const policyBadges = (parts) => [...new Set(parts.map((name) => POLICY_NAMES.get(name) ?? name))].map((name) => badge(name));

/** @param {Api.Route['origin']} origin */
export const originBadge = (origin) => h('span', `origin ${enumWords(origin)}`, origin === 'ORIGIN_TCP' ? 'TCP' : enumWords(origin));

/** @param {Api.Route['stage']} stage */
export const stageBadge = (stage) => stage !== 'STAGE_UNSPECIFIED' && badge(stage === 'STAGE_CANARY' ? 'only on canaries' : 'not on canaries', 'warn');

/** @param {string} id */
export const appLink = (id) => idLink(addressOf('apps', id), id);

/** @param {string} id */
export const aclLink = (id) => idLink(addressOf('acls', id), id);

/** @param {Api.Acl} acl */
export const appsOf = (acl) => (acl.split.length > 0 ? acl.split.map((share) => share.app) : [acl.app]);

/** @param {string} hosts @param {string} paths @param {string} condition */
function match(hosts, paths, condition) {
  return h('span', 'match', hosts && code(hosts), paths && h('code', 'path', paths), condition && h('code', 'condition', condition));
}

/** @param {Api.Acl} acl */
export const aclMatch = (acl) => match(brief(acl.hosts), brief(acl.paths), acl.expression || (acl.hosts.length + acl.paths.length ? '' : '(no rule)'));

/** @param {Api.Route} route */
export const routeMatch = (route) => match(route.host, route.path, route.condition);

/** @param {Api.Acl} acl @param {Api.Share} share */
function percent(acl, share) {
  const sum = acl.split.reduce((total, { weight }) => total + weight, 0);
  return `${Number(((100 * share.weight) / (sum || 1)).toFixed(2))}%`;
}

/** @param {Api.Acl} acl */
export function destinations(acl) {
  if (acl.split.length > 0) return acl.split.map((share) => h('div', '', appLink(share.app), ' ', muted(percent(acl, share))));
  return [acl.app ? appLink(acl.app) : muted(acl.bamboo?.unusualId), note(acl.port && `port ${acl.port}`)];
}

/** What else there is to know about an ACL: whether it is live, and what it does. @param {Api.Acl} acl */
export function aclTraits(acl) {
  const policies = [...fieldsOf(acl.policy).keys()].map((field) => field.replace(/[.[].*/, ''));
  return [
    acl.status?.groups.length === 0 && badge('not live', 'bad'),
    acl.bamboo?.refused && badge('stored rule refused', 'bad'),
    acl.yieldedRoutes.length > 0 && badge('yields to another', 'warn'),
    policyBadges(policies),
  ];
}

/** One line under an app, which has the findings of its default ACL as its own. @param {Api.Acl} acl @param {string} app */
export function aclLine(acl, app) {
  return h('div', { class: 'rule', 'data-key': acl.id }, originBadge(acl.origin),
    h('div', 'badges', h('a', { href: addressOf('acls', acl.id), title: `ACL ${acl.id}` }, aclMatch(acl)),
      acl.split.filter((share) => share.app === app).map((share) => badge(`${percent(acl, share)} of split`, 'info')), aclTraits(acl),
      acl.origin !== 'ORIGIN_DEFAULT' && findingCounts(acl.status?.findings ?? [])));
}

/** @param {readonly Api.Acl[]} acls */
export function aclTable(acls) {
  return table(acls, (acl) => acl.id, {
    ACL: (acl) => aclLink(acl.id),
    Origin: (acl) => originBadge(acl.origin),
    Matches: (acl) => [h('div', 'badges', aclMatch(acl), aclTraits(acl)), note([acl.priority !== 0 && `priority ${acl.priority}`,
      acl.groups.length > 0 && `in ${brief(acl.groups)}`, acl.listeners.length > 0 && `on ${brief(acl.listeners)}`].filter(Boolean).join(' · '))],
    'Goes to': destinations,
    Findings: (acl) => findingSummary(acl.status?.findings),
  });
}

/** @param {readonly Api.Route[]} routes */
export function routeTable(routes) {
  return table(routes, (route) => JSON.stringify(route), {
    Matches: (route) => h('div', 'badges', routeMatch(route), stageBadge(route.stage), policyBadges(route.policies)),
    Origin: (route) => originBadge(route.origin),
    From: (route) => [route.acl && aclLink(route.acl), note(route.templateLine > 0 && `line ${route.templateLine} of the template`)],
    Where: (route) => [route.group, note(route.frontend)],
    'Goes to': (route) => [route.app && appLink(route.app), note([route.backend, route.weight > 0 && `, weight ${route.weight}`])],
  });
}
