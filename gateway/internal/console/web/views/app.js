// One app.

import { addressOf } from '../lib/address.js';
import { get, getOne } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { isBamboo, offers } from '../lib/session.js';
import { enumWords } from '../lib/text.js';
import { findingList, findingSummary } from '../ui/findings.js';
import { live, pagedList } from '../ui/live.js';
import { allSettings, badge, card, code, empty, facts, link, note, notice, pageHead, table, time } from '../ui/parts.js';
import { aclTable, routeTable } from '../ui/rules.js';
import { newAclButton, taskCount, tcpLines } from './apps.js';

/** @import {Address} from '../lib/address.js' */
/** @import {View} from '../ui/live.js' */

const MAX_RULES = 200;

/** @param {Api.Task} task */
function taskState({ state, drain }) {
  const running = state === 'STATE_RUNNING' || state === 'STATE_UNSPECIFIED';
  const failing = state === 'STATE_UNHEALTHY' || state === 'STATE_UNREACHABLE';
  return h('div', 'badges', running ? badge('running', 'good') : badge(enumWords(state), failing ? 'bad' : 'warn'), drain && badge('draining', 'warn'));
}

/** @param {Api.Task} task */
function taskAddresses({ host, ports, portHosts }) {
  /** @param {string} name */
  const bracketed = (name) => (name.includes(':') ? `[${name}]` : name);
  return ports.map((port, i) => `${bracketed(portHosts[i] ?? host)}:${port}`).join('\n') || host;
}

/** @param {Address} address @returns {View} */
export function appView(address) {
  const id = `/${address.id}`;
  const query = { app: id, pageSize: MAX_RULES };
  /** @param {{nextPageToken: string}} page */
  const cut = (page) => note(page.nextPageToken && `Only the first ${MAX_RULES} are shown.`);
  const rules = live(async () => {
    const [app, page] = await Promise.all([getOne('apps', id), get('acls', query)]);
    const tcp = tcpLines(app);
    return [
      app.status?.stale && notice('warn', `The source ${app.source} cannot be read. This is the last that was seen of the app.`),
      findingList(app.status?.findings),
      card('Summary', undefined,
        facts([['Source', app.source], ['Running tasks', taskCount(app)], ['TCP ports', tcp.length > 0 && tcp], ['Changed', [time(app.updateTime), `, in revision ${app.revision}`]]]),
        allSettings(app, ['id', 'detail'])),
      card('ACLs', cut(page), page.acls.length > 0 ? aclTable(page.acls) : empty('No ACL points to this app')),
    ];
  });
  const routes = live(async () => {
    const page = await get('routes', query);
    return card("Routes in the proxies' files", cut(page), page.routes.length > 0 ? routeTable(page.routes) : empty('No route leads here'));
  });
  const tasks = pagedList(address.params, [], async (paging) => {
    const page = await get('tasks', { ...paging, app: id });
    const content = page.tasks.length === 0 ? empty('No tasks', 'Its requests get 503, unless a split gives them to another app.') : table(page.tasks, (task) => task.id, {
      Task: (task) => h('span', 'id', task.id),
      Address: (task) => code(taskAddresses(task)),
      State: taskState,
      Weight: (task) => task.weight ?? 100,
      Findings: (task) => findingSummary(task.status?.findings),
    });
    return { next: page.nextPageToken, content: [h('header', '', h('h2', '', 'Tasks')), content] };
  });
  const history = offers('ListHistory') && !isBamboo() && link(addressOf('history', '', { record: `apps${id}` }), 'History', 'button');
  return {
    title: id,
    content: [pageHead(id, link(addressOf('apps'), 'All apps'), history, newAclButton({ app: id })), rules.element, routes.element, tasks.element],
    refresh: async () => void (await Promise.all([rules.refresh(), routes.refresh(), tasks.refresh()])),
  };
}
