// Flows as a matrix: a row for each source.

import { h } from '../lib/dom.js';
import { count, enumWords, sentence } from '../lib/text.js';
import { openDialog } from '../ui/dialog.js';
import { badge, code, facts, note } from '../ui/parts.js';

/** @import {Tone} from '../ui/parts.js' */
/** @typedef {Omit<Api.RequiredFlow, 'file' | 'denials'> & {decisions: Api.Decision[]}} Flow */

const MAX_ROWS = 100;
const MAX_COLUMNS = 30;

/** The worst first. @type {Map<Flow['verdict'], Tone>} */
const VERDICTS = new Map([['VERDICT_BLOCKED', 'bad'], ['VERDICT_PARTLY_BLOCKED', 'warn'], ['VERDICT_UNKNOWN', 'info'], ['VERDICT_ALLOWED', 'good']]);

/** @param {Flow[]} flows */
export function verdictCounts(flows) {
  return [...VERDICTS].map(([verdict, tone]) => {
    const n = flows.filter((flow) => flow.verdict === verdict).length;
    return n > 0 && badge(`${n} ${enumWords(verdict)}`, tone);
  });
}

/** @param {Flow} flow */
function details(flow) {
  return facts([
    ['Verdict', badge(enumWords(flow.verdict), VERDICTS.get(flow.verdict))], ['Why it matters', sentence(flow.purpose)], ['From', flow.source], ['To', flow.destination],
    ['Decided by', flow.decisions.length > 0 && flow.decisions.map((d) => h('div', '',
      code(d.rule), ` of ${d.group} ${d.certain ? '' : 'perhaps '}${d.allow ? 'allows' : 'denies'} it, at priority ${d.priority}`, d.line > 0 && `, on line ${d.line}`, note(`For example ${d.example}`)))],
    ['Depends on', flow.missingInputs.length > 0 && flow.missingInputs.map((missing) => h('div', '', sentence(missing.cause), note(sentence(missing.input))))],
  ]);
}

/**
 * @param {Flow[]} flows Those that matter most come first, since a large matrix is cut.
 * @param {(flow: Flow) => string} columnOf
 * @param {(flow: Flow) => string} labelOf What its column leaves unsaid about a flow.
 */
export function flowMatrix(flows, columnOf, labelOf) {
  const columns = [...new Set(flows.map(columnOf))];
  const rows = [...Map.groupBy(flows, (flow) => flow.source)];
  const shown = columns.slice(0, MAX_COLUMNS);
  /** @param {Flow[]} those */
  function cell(those) {
    const alike = Map.groupBy(those, (flow) => `${flow.verdict} ${flow.traffic}`);
    return h('td', those.length > 0 ? '' : 'unneeded', [...alike.values()].map(([first, ...rest]) => first && chip(labelOf(first), first, rest)));
  }
  return [
    h('div', 'scroll', h('table', 'matrix',
      h('thead', '', h('tr', '', h('td', 'muted', 'From'), shown.map((column) => h('th', { scope: 'col' }, column)))),
      h('tbody', '', rows.slice(0, MAX_ROWS).map(([source, row]) => h('tr', '', h('th', { scope: 'row' }, source),
        shown.map((column) => cell(row.filter((flow) => columnOf(flow) === column)))))))),
    (rows.length > MAX_ROWS || columns.length > MAX_COLUMNS) &&
      h('div', 'pager muted', `This is a part of ${count(rows.length, 'row')} and ${count(columns.length, 'column')}.`),
  ];
}

/** @param {string} label @param {Flow} flow @param {Flow[]} alike */
function chip(label, flow, alike) {
  const rule = (flow.decisions.find((d) => !d.allow) ?? flow.decisions[0])?.rule;
  const onclick = () => openDialog(flow.traffic, [flow, ...alike].map(details));
  return h('button', { type: 'button', class: `verdict ${VERDICTS.get(flow.verdict)}`, onclick },
    label && h('span', '', label), h('small', '', enumWords(flow.verdict), rule && flow.verdict !== 'VERDICT_UNKNOWN' && ` by ${rule}`));
}
