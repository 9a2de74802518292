// Signs in, shows the page that the address names, and keeps it current.

import { currentAddress } from './lib/address.js';
import { ApiError, Code, get, hasCode, messageOf, token } from './lib/api.js';
import { fill, h, patch } from './lib/dom.js';
import { followStore, repeat } from './lib/follow.js';
import { openSession, session } from './lib/session.js';
import { offeredPages, viewOf } from './pages.js';
import { listenForKeys } from './ui/keys.js';
import { button, notice } from './ui/parts.js';
import { sidebar, sourceNotices } from './ui/shell.js';
import { toasts } from './ui/toast.js';
import { askForToken, showOutage } from './views/login.js';

/** @import {View} from './ui/live.js' */

// Findings and staleness change with time too, and not only with the store.
const POLL_MS = 10_000;
const OUTAGE_RETRY_MS = 5000;

const [side, offline, sources, content] = [h('aside', 'sidebar'), h('div'), h('div', 'stack'), h('div', 'stack')];
const focusHeading = () => content.querySelector('h1')?.focus({ preventScroll: true });
const shell = h('div', 'shell', button('Skip to the content', focusHeading, { class: 'skip' }), side, h('main', 'stack', offline, sources, content), toasts);

/** @type {{view: View, under: string, updates?: ReturnType<typeof repeat>} | undefined} */
let shown;
let connected = true;

const drawSidebar = () => patch(side, sidebar(offeredPages(), shown?.under ?? '', connected));

function show() {
  shown?.updates?.stop();
  for (const dialog of document.querySelectorAll('dialog')) dialog.close();
  const [view, under] = viewOf(currentAddress());
  const { refresh } = view;
  shown = { view, under, updates: refresh && repeat(async () => (shell.isConnected ? refresh() : undefined), view.everyMs ?? POLL_MS) };
  document.title = `${view.title} · Rattan`;
  fill(content, view.content);
  drawSidebar();
  scrollTo(0, 0);
}

async function readSources() {
  if (!shell.isConnected) return;
  // A failure is the lost connection's, which has a notice of its own.
  await get('sources').then((reply) => patch(sources, sourceNotices(reply.sources)), () => {});
}

async function signIn() {
  for (;;) {
    try {
      return await openSession();
    } catch (error) {
      const refusal = token.get() ? messageOf(error) : '';
      if (hasCode(error, Code.UNAUTHENTICATED) || (refusal && hasCode(error, Code.PERMISSION_DENIED))) {
        token.clear();
        await askForToken(refusal);
      } else {
        await showOutage(messageOf(error), OUTAGE_RETRY_MS);
      }
    }
  }
}

/** @param {Api.Store} store @param {boolean} resumed */
function onStore(store, resumed) {
  if (resumed || JSON.stringify(store.position) !== JSON.stringify(session.store?.position)) shown?.updates?.poke();
  [session.store, connected] = [store, true];
  fill(offline);
  drawSidebar();
}

/** @param {unknown} error */
function onLost(error) {
  connected = false;
  const cause = error instanceof ApiError ? ` ${error.message}` : '';
  patch(offline, notice('bad', `The connection is lost, so this page may be out of date. Trying again.${cause}`));
  drawSidebar();
  return !hasCode(error, Code.UNAUTHENTICATED);
}

addEventListener('hashchange', (event) => {
  if (!shown) return;
  if (shown.view.hasEdits?.() && !confirm('Leave this page, and lose your edits?')) return history.pushState(null, '', event.oldURL);
  show();
  focusHeading();
});
addEventListener('beforeunload', (event) => shown?.view.hasEdits?.() && event.preventDefault());
listenForKeys(offeredPages);

// A credential that ends brings the login back, and the page with its edits is there after it.
for (;;) {
  await signIn();
  fill(document.body, shell);
  if (shown) document.title = `${shown.view.title} · Rattan`;
  else show();
  const sourceUpdates = repeat(readSources, POLL_MS);
  await followStore(onStore, onLost);
  sourceUpdates.stop();
}
