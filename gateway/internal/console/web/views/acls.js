// Every rule, of any origin.

import { get } from '../lib/api.js';
import { pagedList, searchBox } from '../ui/live.js';
import { empty, pageHead, select } from '../ui/parts.js';
import { aclTable, routeTable } from '../ui/rules.js';
import { findingsFilter, newAclButton } from './apps.js';

/** @import {Address} from '../lib/address.js' */
/** @import {View} from '../ui/live.js' */

/** @param {Address} address @returns {View} */
export function aclsView({ params }) {
  const [search, findings] = [searchBox('search', 'Search by id, app, host or path'), findingsFilter()];
  const origin = select({ name: 'origin', 'aria-label': 'Origin' },
    { '': 'ACLs of any origin', custom: 'Custom', default: 'Default', label: 'From labels', template: 'Made up by a template' });
  const list = pagedList(params, [search, origin, findings], async (query, filtered) => {
    // No ACL has a template's own rules, so they are read from the rendered files.
    search.disabled = findings.disabled = query['origin'] === 'template';
    if (search.disabled) {
      const { routes, nextPageToken: next } = await get('routes', { ...query, search: '', withFindings: '' });
      return { next, content: routes.length > 0 ? routeTable(routes) : empty('No template makes up a rule') };
    }
    const { acls, nextPageToken: next } = await get('acls', query);
    if (acls.length > 0) return { next, content: aclTable(acls) };
    return { next, content: filtered ? empty('No ACL matches', 'Try less text, or another filter.') : empty('No ACLs yet', 'Write one for an app, or give a group a default ACL.') };
  });
  return { title: 'ACLs', refresh: list.refresh, content: [pageHead('ACLs', 'Which requests go to which app.', newAclButton()), list.element] };
}
