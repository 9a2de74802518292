// Flows as a matrix: a row for each kind of traffic, and a column for each pair of ends.

import { h } from '../lib/dom.js';
import { count, enumWords, sentence } from '../lib/text.js';
import { openDialog } from '../ui/dialog.js';
import { badge, button, code, facts, note } from '../ui/parts.js';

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

/** @param {Flow[]} flows Those of one cell. */
function cell(flows) {
  const order = [...VERDICTS.keys()];
  const [worst] = flows.toSorted((a, b) => order.indexOf(a.verdict) - order.indexOf(b.verdict));
  if (!worst) return h('td', 'unneeded');
  const open = button(enumWords(worst.verdict), () => openDialog(worst.traffic, flows.map(details)), { class: `verdict ${VERDICTS.get(worst.verdict)}` });
  open.append(h('small', '', (worst.decisions.find((d) => !d.allow) ?? worst.decisions[0])?.rule));
  return h('td', '', open);
}

/** @param {Flow[]} flows Those that matter most come first, since a large matrix is cut. */
export function flowMatrix(flows) {
  /** @param {Flow} flow */
  const endsOf = (flow) => `${flow.source}\n${flow.destination}`;
  const columns = [...Map.groupBy(flows, endsOf)];
  const rows = [...Map.groupBy(flows, (flow) => `${flow.traffic}\n${flow.purpose}`).values()];
  const shown = columns.slice(0, MAX_COLUMNS);
  return [
    h('div', 'scroll', h('table', 'matrix',
      h('thead', '', h('tr', '', h('td'), shown.map(([, [flow]]) => h('th', { scope: 'col' }, flow?.source, note(`→ ${flow?.destination}`))))),
      h('tbody', '', rows.slice(0, MAX_ROWS).map((row) => h('tr', '', h('th', { scope: 'row' }, row[0]?.traffic, note(sentence(row[0]?.purpose ?? ''))),
        shown.map(([ends]) => cell(row.filter((flow) => endsOf(flow) === ends)))))))),
    (rows.length > MAX_ROWS || columns.length > MAX_COLUMNS) &&
      h('div', 'pager muted', `The whole has ${count(rows.length, 'row')} and ${count(columns.length, 'column')}. The findings cover all of it.`),
  ];
}
