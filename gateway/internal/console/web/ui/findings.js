import { ApiError, messageOf } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { count, enumWords, sentence } from '../lib/text.js';
import { badge, code, note, notice, recordLink } from './parts.js';

/** @import {Content} from '../lib/dom.js' */
/** @import {Tone} from './parts.js' */

/** The gravest first. @type {Map<Api.Finding['severity'], [Tone, string]>} */
const SEVERITIES = new Map([
  ['SEVERITY_ERROR', ['bad', 'error']],
  ['SEVERITY_WARNING', ['warn', 'warning']],
  ['SEVERITY_UNKNOWN', ['info', 'unknown']],
  ['SEVERITY_INFO', ['plain', 'note']],
]);
const MAX_SHOWN = 200;

/** @param {readonly Api.Finding[]} findings */
export function gravestFirst(findings) {
  const order = [...SEVERITIES.keys()];
  return findings.toSorted((a, b) => order.indexOf(a.severity) - order.indexOf(b.severity));
}

/** @param {readonly Api.Finding[]} findings */
export function findingCounts(findings) {
  return [...SEVERITIES].map(([severity, [tone, word]]) => {
    const n = findings.filter((f) => f.severity === severity).length;
    return n > 0 && badge(count(n, word), tone);
  });
}

/** For a cell of a table. @param {readonly Api.Finding[] | undefined} findings */
export function findingSummary(findings = []) {
  const [first] = gravestFirst(findings);
  return first && [h('div', 'badges', findingCounts(findings)), h('div', { class: 'note clamp', title: first.message }, sentence(first.message))];
}

/**
 * @param {readonly Api.Finding[] | undefined} findings
 * @param {(finding: Api.Finding) => Content} where
 */
export function findingList(findings = [], where = (f) => f.field && code(f.field)) {
  if (findings.length === 0) return undefined;
  const items = gravestFirst(findings).slice(0, MAX_SHOWN).map((f) => {
    const [tone, word] = SEVERITIES.get(f.severity) ?? ['plain', enumWords(f.severity)];
    return h('li', tone,
      h('div', 'badges', badge(word, tone), h('span', 'finding-code', f.code), where(f)),
      h('div', '', sentence(f.message)),
      note(f.fix && `Fix: ${f.fix}`),
      f.relatedRecords.length > 0 && h('div', 'note badges', 'See', f.relatedRecords.map(recordLink)));
  });
  const more = findings.length - MAX_SHOWN;
  return h('ul', 'findings', items, more > 0 && h('li', 'plain', `${count(more, 'more finding')} not shown.`));
}

/** @param {Api.Finding} f */
export const atRecord = (f) => [f.record && recordLink(f.record), f.field && code(f.field)];

/** Says why a call failed. @param {unknown} error */
export function failure(error) {
  const findings = error instanceof ApiError && findingList(error.findings, atRecord);
  return findings ? h('div', { role: 'alert' }, findings) : notice('bad', sentence(messageOf(error)));
}
