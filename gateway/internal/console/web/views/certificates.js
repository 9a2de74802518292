import { get } from '../lib/api.js';
import { h } from '../lib/dom.js';
import { brief } from '../lib/text.js';
import { findingSummary } from '../ui/findings.js';
import { pagedList, searchBox } from '../ui/live.js';
import { code, empty, muted, note, pageHead, table, time } from '../ui/parts.js';
import { findingsFilter } from './apps.js';

/** @import {Address} from '../lib/address.js' */
/** @import {View} from '../ui/live.js' */

/** The server's findings say whether it is near, so that both agree. @param {Api.Items['certificates']} certificate */
function expiry({ status }) {
  if (!status?.expireTime) return muted('unknown');
  const near = status.findings.some((f) => f.code === 'CERTIFICATE_EXPIRING');
  const tone = Date.parse(status.expireTime) < Date.now() ? 'bad' : near ? 'warn' : 'good';
  return [h('span', `dot ${tone}`, time(status.expireTime)), note(status.expireTime.slice(0, 'YYYY-MM-DD'.length))];
}

/** @param {Address} address @returns {View} */
export function certificatesView({ params }) {
  const list = pagedList(params, [searchBox('idPrefix', 'Search by the start of the id'), findingsFilter()], async (query, filtered) => {
    const { certificates, nextPageToken: next } = await get('certificates', query);
    if (certificates.length === 0) {
      return { next, content: filtered ? empty('No certificate matches') : empty('No certificates yet', 'Apply a Certificate, and give a listener ', code('tls: true'), '.') };
    }
    return {
      next,
      content: table(certificates, (c) => c.id, {
        Certificate: (c) => [h('span', { class: 'id', title: `SHA-256 ${c.status?.fingerprint}` }, c.id), note(c.status?.issuer)],
        Hosts: (c) => code(brief(c.status?.hosts ?? [], 5)),
        Expires: expiry,
        Groups: (c) => brief(c.status?.groups ?? []) || muted('none'),
        Findings: (c) => findingSummary(c.status?.findings),
      }),
    };
  });
  return { title: 'Certificates', refresh: list.refresh, content: [pageHead('Certificates', 'What TLS listeners serve. Keys never reach this page.'), list.element] };
}
