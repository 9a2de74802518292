// Who changed what, and going back.

import { addressOf } from '../lib/address.js';
import { get, getOne, stream } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { mayEdit } from '../lib/session.js';
import { count } from '../lib/text.js';
import { actionBadge, changeList } from '../ui/changes.js';
import { previewOf, review } from '../ui/dialog.js';
import { pagedList, searchBox } from '../ui/live.js';
import { badge, button, empty, facts, input, labelled, link, note, pageHead, recordLink, select, table, time } from '../ui/parts.js';
import { reportWrite } from '../ui/toast.js';

/** @import {Address} from '../lib/address.js' */
/** @import {View} from '../ui/live.js' */

/** @param {string} revision @param {string} only Names of records, with spaces between. @param {boolean} singleTasks Whether to take those back too. */
function confirmRollback(revision, only, singleTasks = false) {
  const records = input({ placeholder: 'all', value: only });
  const tasks = select({}, { TASKS_APPLIED: 'Those that were applied', TASKS_ALL: 'All', TASKS_NONE: 'None' });
  if (singleTasks) tasks.value = 'TASKS_ALL';
  /** @param {boolean} dryRun */
  function rollBack(dryRun) {
    const body = { records: records.value.split(/[\s,]+/).filter(Boolean), tasks: tasks.value, validateOnly: dryRun, returnRecords: dryRun };
    /** @type {AsyncGenerator<Api.ApplyResponse>} */
    const parts = stream('POST', `history/${revision}:rollback`, { body });
    return Array.fromAsync(parts);
  }
  review({
    title: `Roll back to revision ${revision}?`,
    verb: 'Roll back',
    danger: true,
    options: h('div', 'columns', labelled('Only these records', records, 'Such as acls/shop, or apps.'), labelled('Tasks to take back', tasks)),
    preview: async () => previewOf(await rollBack(true)),
    async commit() {
      const [answer] = await rollBack(false);
      location.hash = addressOf('history');
      if (answer) void reportWrite('Rolled back', answer.revision);
    },
  });
}

/** @param {Api.HistoryEntry} entry */
function entryKind({ rollbackTo, restoredFrom }) {
  if (restoredFrom) return badge(`restore of a backup from revision ${restoredFrom.revision}`, 'warn');
  return rollbackTo !== undefined && badge(`rollback to ${rollbackTo}`, 'warn');
}

/** @param {Address} address @returns {View} */
export function historyView({ params }) {
  const filters = [
    searchBox('record', 'Record, such as acls/shop'), searchBox('author', 'Author, such as token:ci'),
    select({ name: 'all', 'aria-label': 'Tasks' }, { '': 'Without single tasks', true: 'With single tasks' }),
  ];
  const list = pagedList(params, filters, async (query, filtered) => {
    const { entries, nextPageToken: next, oldestRevision } = await get('history', query);
    if (entries.length === 0) return { next, content: empty(filtered ? 'No write matches' : 'Nothing has been written yet', 'What orchestrators report has no entry here.') };
    /** @param {Api.HistoryEntry} entry */
    const mayGoBack = (entry) => mayEdit() && Number(entry.revision) >= Number(oldestRevision) && (entry !== entries[0] || Boolean(query['pageToken'] || query['author']));
    return {
      next,
      content: table(entries, (entry) => entry.revision, {
        Revision: (entry) => link(addressOf('history', entry.revision), entry.revision, 'figure'),
        Changes: (entry) => [entryKind(entry), entry.changes.map((change) => h('div', 'rule', actionBadge(change.action), recordLink(change.record))),
          note(entry.changeCount > entry.changes.length && `and ${count(entry.changeCount - entry.changes.length, 'more record')}`)],
        Author: (entry) => entry.author,
        When: (entry) => time(entry.time),
        '': (entry) => mayGoBack(entry) && button('Roll back to here', () => confirmRollback(entry.revision, query['record'] ?? '')),
      }),
    };
  });
  return { title: 'History', refresh: list.refresh, content: [pageHead('History', 'Each write to the API, newest first. A rollback is a new revision.'), list.element] };
}

/** @param {Address} address @returns {View} */
export function revisionView({ id, params }) {
  const list = pagedList(params, [], async (query) => {
    const { entry, changes, nextPageToken: next } = await getOne('history', id, query);
    if (!entry) return { next, content: empty('No such revision') };
    const undo = () => confirmRollback(String(Number(entry.revision) - 1), changes.map((change) => change.record).join(' '), entry.category === 'CATEGORY_SINGLE_TASK');
    const actions = mayEdit() && [
      changes.length > 0 && changes.length === entry.changeCount && button('Undo this revision', undo),
      button('Roll back to here', () => confirmRollback(entry.revision, '')),
    ];
    return {
      next,
      content: [h('header', '', h('h2', '', count(entry.changeCount, 'record')), h('div', 'actions', actions)),
        facts([['Author', entry.author], ['When', time(entry.time)], ['It was a', entryKind(entry)]]), h('div', 'padded', changeList(changes))],
    };
  });
  return { title: `Revision ${id}`, refresh: list.refresh, content: [pageHead(`Revision ${id}`, link(addressOf('history'), 'All history')), list.element] };
}
