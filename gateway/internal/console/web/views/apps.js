// Every app, with the rules that reach it.

import { addressOf } from '../lib/address.js';
import { allPages, get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { countOf, isBamboo, mayEdit } from '../lib/session.js';
import { findingSummary } from '../ui/findings.js';
import { pagedList, searchBox } from '../ui/live.js';
import { badge, code, empty, link, muted, note, pageHead, select, table } from '../ui/parts.js';
import { aclLine, appLink, appsOf, originBadge, routeMatch } from '../ui/rules.js';

/** @import {Address} from '../lib/address.js' */
/** @import {View} from '../ui/live.js' */

const RULES_IN_A_ROW = 5;

/** @param {Record<string, string>} params */
export const newAclButton = (params = {}) => mayEdit() && link(addressOf('new-acl', '', params), 'New ACL', 'button primary');

export const findingsFilter = () => select({ name: 'withFindings', 'aria-label': 'Findings' }, { '': 'With or without findings', true: 'Only with findings' });

/** @param {Api.App} app */
export function tcpLines(app) {
  const ports = app.ports.flatMap(({ tcp, servicePort }) => (tcp ? [{ address: tcp.address, port: tcp.port || servicePort }] : []));
  const byVariable = Number(app.env['BAMBOO_TCP_PORT']);
  if (byVariable && !app.ports[0]?.tcp && !isBamboo()) ports.unshift({ address: '', port: byVariable });
  return ports.map(({ address, port }) => h('div', 'rule', originBadge('ORIGIN_TCP'),
    h('div', 'badges', code(`${address}:${port}`), app.yieldedPorts.some(({ bind }) => bind.endsWith(`:${port}`)) && badge('yields to another', 'warn'))));
}

/** @param {Api.App} app */
export function taskCount({ status }) {
  const [running, all] = [status?.runningTasks ?? 0, status?.tasks ?? 0];
  return h('span', `dot ${running === 0 ? 'bad' : running < all ? 'warn' : 'good'}`, all ? `${running} of ${all}` : 'none');
}

/** @param {Api.App[]} apps */
async function appTable(apps) {
  const query = { apps: apps.map((app) => app.id) };
  const [aclPages, routePages] = await Promise.all([
    allPages('acls', query),
    // The apps are worth showing also while the renderer is down.
    allPages('routes', { ...query, origin: 'template' }).catch((/** @type {Error} */ error) => error),
  ]);
  const acls = aclPages.flatMap((page) => page.acls);
  const routes = routePages instanceof Error ? [] : routePages.flatMap((page) => page.routes);
  /** @param {Api.App} app */
  function rules(app) {
    const lines = [
      ...acls.filter((acl) => appsOf(acl).includes(app.id)).map((acl) => aclLine(acl, app.id)),
      ...routes.filter((route) => route.app === app.id).map((route) => h('div', 'rule', originBadge(route.origin), routeMatch(route))),
      ...tcpLines(app),
    ];
    const more = lines.length - RULES_IN_A_ROW;
    return lines.length > 0 ? [lines.slice(0, RULES_IN_A_ROW), note(more > 0 && `and ${more} more`)] : muted('No rule reaches it');
  }
  return [
    routePages instanceof Error && h('div', 'notice warn', `Rules that templates make up may be missing: ${routePages.message}`),
    table(apps, (app) => app.id, {
      App: (app) => [appLink(app.id), note(app.source !== 'api' && [app.source, app.status?.stale && ' (stale)'])],
      Rules: rules,
      Running: taskCount,
      Findings: (app) => findingSummary(app.status?.findings),
    }),
  ];
}

/** @param {Address} address @returns {View} */
export function appsView({ params }) {
  const list = pagedList(params, [searchBox('search', 'Search by id, host or path'), findingsFilter()], async (query, filtered) => {
    const { apps, nextPageToken: next } = await get('apps', query);
    if (apps.length > 0) return { next, content: await appTable(apps) };
    if (filtered || countOf('apps') > 0) return { next, content: empty('No app matches', 'Try less text, or another filter.') };
    return { next, content: empty('No apps yet', isBamboo() ? 'Marathon has reported none.' :
      ['Write some with ', code('rattan apply -f FILE'), ', or follow an orchestrator, as with ', code('--marathon URL'), '.']) };
  });
  return { title: 'Apps', refresh: list.refresh, content: [pageHead('Apps', 'Each rule that reaches an app, and where it came from.', newAclButton()), list.element] };
}
