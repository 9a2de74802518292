// The console's pages.

import { isBamboo, offers } from './lib/session.js';
import { empty, link, pageHead } from './ui/parts.js';
import { aclEditorView } from './views/acl-editor.js';
import { aclView } from './views/acl.js';
import { aclsView } from './views/acls.js';
import { appView } from './views/app.js';
import { appsView } from './views/apps.js';
import { certificatesView } from './views/certificates.js';
import { checkView } from './views/check.js';
import { ensemblesView } from './views/ensembles.js';
import { explainView } from './views/explain.js';
import { findingsView } from './views/findings.js';
import { fleetView } from './views/fleet.js';
import { historyView, revisionView } from './views/history.js';

/** @import {Address} from './lib/address.js' */
/** @import {View} from './ui/live.js' */

/**
 * @typedef {object} Page
 * @property {string} name Its part of the address, and for a list of records their kind.
 * @property {string} title
 * @property {string} key Pressed after "g", it leads here.
 * @property {string} icon A path in a box of 24 by 24.
 * @property {string} needs The call without which it is left out.
 * @property {boolean} [stored] It shows what a stand-in for Bamboo does not store.
 * @property {(address: Address) => View} view
 * @property {(address: Address) => View} [detail] For an address with an id.
 */

/** @type {Page[]} */
const PAGES = [
  { name: 'apps', title: 'Apps', key: 'a', icon: 'M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM14 14h6v6h-6z', needs: 'ListApps', view: appsView, detail: appView },
  { name: 'acls', title: 'ACLs', key: 'r', icon: 'M3 12h6l5-6h7M9 12l5 6h7M18 3l3 3-3 3M18 15l3 3-3 3', needs: 'ListAcls', view: aclsView, detail: aclView },
  { name: 'explain', title: 'Explain', key: 'e', icon: 'M11 4a7 7 0 1 0 0 14 7 7 0 0 0 0-14zM16 16l5 5', needs: 'Explain', view: explainView },
  { name: 'fleet', title: 'Fleet', key: 'f', icon: 'M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01', needs: 'ListAgents', view: fleetView },
  { name: 'ensembles', title: 'Ensembles', key: 'z', icon: 'M9.5 3h5v5h-5zM3 16h5v5H3zM16 16h5v5h-5zM10.5 8l-4 8M13.5 8l4 8', needs: 'ListEnsembles', stored: true, view: ensemblesView },
  { name: 'certificates', title: 'Certificates', key: 't', icon: 'M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3', needs: 'ListCertificates', stored: true, view: certificatesView },
  { name: 'findings', title: 'Findings', key: 'w', icon: 'M12 4l9 16H3zM12 10v4M12 17h.01', needs: 'ListSources', view: findingsView },
  { name: 'history', title: 'History', key: 'h', icon: 'M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 7v5l3 2', needs: 'ListHistory', stored: true, view: historyView, detail: revisionView },
  { name: 'check', title: 'Check a file', key: 'c', icon: 'M6 3h8l5 5v13H6zM9.5 14l2 2 4-4', needs: 'ValidateFiles', view: checkView },
];

export const offeredPages = () => PAGES.filter((page) => offers(page.needs) && !(page.stored && isBamboo()));

/** Returns what an address shows, and the name of the page that it belongs under. @param {Address} address @returns {[View, string]} */
export function viewOf(address) {
  if (address.page === 'new-acl' || address.page === 'edit-acl') return [aclEditorView(address), 'acls'];
  const page = offeredPages().find(({ name }) => name === address.page);
  const view = address.id ? page?.detail : page?.view;
  if (view) return [view(address), address.page];
  return [{ title: 'No such page', content: [pageHead('No such page', ''), empty('This server has nothing at this address', link('#/apps', 'Go to the apps'))] }, ''];
}
