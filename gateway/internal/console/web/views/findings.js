// All that is wrong with any record or source.

import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { countOf, offers } from '../lib/session.js';
import { enumWords, number } from '../lib/text.js';
import { atRecord, findingCounts, findingList } from '../ui/findings.js';
import { live, PAGE_SIZE } from '../ui/live.js';
import { badge, card, empty, note, pageHead, table, time } from '../ui/parts.js';

/** @import {View} from '../ui/live.js' */
/** @typedef {'groups' | 'ensembles' | 'firewalls' | 'certificates' | 'acls' | 'apps' | 'tasks'} Kind */

/** Each kind, with its title and the call that lists it. @type {[Kind, string, string][]} */
const KINDS = [
  ['groups', 'Groups', 'ListProxyGroups'], ['ensembles', 'Ensembles', 'ListEnsembles'], ['firewalls', 'Firewalls', 'ListFirewalls'],
  ['certificates', 'Certificates', 'ListCertificates'], ['acls', 'ACLs', 'ListAcls'], ['apps', 'Apps', 'ListApps'], ['tasks', 'Tasks', 'ListTasks'],
];

/** @param {Kind} kind @param {string} title */
async function kindCard(kind, title) {
  /** @type {{[list in Kind]?: {status?: {findings: Api.Finding[]}}[]} & {nextPageToken: string}} */
  const page = await get(kind, { withFindings: true, pageSize: PAGE_SIZE });
  const findings = page[kind]?.flatMap((record) => record.status?.findings ?? []) ?? [];
  return findings.length > 0 && card(title, [note(page.nextPageToken && `Of the first ${PAGE_SIZE} that have any:`), findingCounts(findings)], findingList(findings, atRecord));
}

/** @param {Api.Source[]} sources */
function sourcesCard(sources) {
  return sources.length > 0 && card('Sources', undefined, table(sources, (source) => source.id, {
    Source: (source) => h('span', 'id', source.id),
    State: (source) => badge(enumWords(source.state), source.state === 'STATE_CURRENT' ? 'good' : source.state === 'STATE_STALE' ? 'bad' : 'warn'),
    Apps: (source) => [number(source.apps), note(source.heldApps > 0 && `${number(source.heldApps)} held`)],
    Read: (source) => time(source.readTime),
  }), findingList(sources.flatMap((source) => source.findings), atRecord));
}

/** @returns {View} */
export function findingsView() {
  const body = live(async () => {
    const sources = get('sources');
    const kinds = KINDS.filter(([kind, , call]) => offers(call) && countOf(kind) > 0);
    const [first, ...cards] = await Promise.all([sources.then((read) => sourcesCard(read.sources)), ...kinds.map(([kind, title]) => kindCard(kind, title))]);
    return [first, cards.some(Boolean) ? cards : h('div', 'card', empty('No record has a finding'))];
  });
  return { title: 'Findings', refresh: body.refresh, content: [pageHead('Findings', 'What is wrong with a record or a source, and what to do about it.'), body.element] };
}
