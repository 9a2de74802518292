// One ACL.

import { addressOf } from '../lib/address.js';
import { getOne } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { isBamboo, mayEdit } from '../lib/session.js';
import { review } from '../ui/dialog.js';
import { findingList } from '../ui/findings.js';
import { live } from '../ui/live.js';
import { button, card, facts, fields, link, notice, pageHead, time } from '../ui/parts.js';
import { aclMatch, aclTraits, destinations, originBadge } from '../ui/rules.js';
import { reportWrite } from '../ui/toast.js';
import { keeper } from './acl-editor.js';

/** @import {Address} from '../lib/address.js' */
/** @import {View} from '../ui/live.js' */

/** @param {Api.Acl} acl */
function confirmDelete(acl) {
  review({
    title: `Delete ${acl.id}?`,
    verb: 'Delete',
    danger: true,
    preview: () => keeper().previewDelete(acl),
    async commit() {
      const revision = await keeper().remove(acl);
      location.hash = addressOf('acls');
      void reportWrite('Deleted', revision);
    },
  });
}

/** @param {Api.Acl} acl */
function actions(acl) {
  if (acl.origin !== 'ORIGIN_CUSTOM') return mayEdit() && link(addressOf('new-acl', '', { from: acl.id }), 'Replace with a custom ACL', 'button primary');
  return [
    !isBamboo() && link(addressOf('history', '', { record: `acls/${acl.id}` }), 'History', 'button'),
    mayEdit() && [button('Delete', () => confirmDelete(acl), { class: 'danger' }), link(addressOf('edit-acl', acl.id), 'Edit', 'button primary')],
  ];
}

/** @param {Address} address @returns {View} */
export function aclView({ id }) {
  const body = live(async () => {
    const acl = await getOne('acls', id);
    const from = acl.origin === 'ORIGIN_LABEL' ? "the app's labels" : "a group's default ACL";
    return [
      acl.origin !== 'ORIGIN_CUSTOM' && notice('info', `This ACL is derived from ${from}, and follows the app. A custom ACL for the app takes its place.`),
      card('Rule', actions(acl), facts([
        ['Origin', originBadge(acl.origin)],
        ['Matches', h('div', 'badges', aclMatch(acl), aclTraits(acl))],
        ['Goes to', destinations(acl)],
        ['Live in', acl.status?.groups.join(', ') || 'no group'],
        ['A change', !isBamboo() && (acl.status?.routing === 'ROUTING_EXPRESSION' ? 'reloads HAProxy, since it has an expression' : 'to its hosts or paths needs no reload')],
        ['Changed', [time(acl.updateTime), `, in revision ${acl.revision}`]],
      ])),
      findingList(acl.status?.findings),
      card('Fields', undefined, fields(acl, ['id', 'origin'])),
    ];
  });
  return { title: id, refresh: body.refresh, content: [pageHead(id, link(addressOf('acls'), 'All ACLs')), body.element] };
}
