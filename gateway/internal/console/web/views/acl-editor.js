// Writing an ACL: each pause in the typing is a dry run on the server.

import { addressOf } from '../lib/address.js';
import { ApiError, Code, getOne, hasCode } from '../lib/api.js';
import { fill, h, patch } from '../lib/dom.js';
import { isBamboo } from '../lib/session.js';
import { changeList } from '../ui/changes.js';
import { review } from '../ui/dialog.js';
import { atRecord, failure, findingCounts, findingList } from '../ui/findings.js';
import { afterTyping } from '../ui/live.js';
import { badge, button, form, link, muted, notice, pageHead } from '../ui/parts.js';
import { reportWrite } from '../ui/toast.js';
import { aclForm } from './acl-form.js';
import { bamboo, registry } from './acl-keepers.js';

/** @import {Address} from '../lib/address.js' */
/** @import {Content} from '../lib/dom.js' */
/** @import {View} from '../ui/live.js' */

export const keeper = () => (isBamboo() ? bamboo : registry);

/** Edits the ACL with the address's id. Without one it makes a new ACL: for ?app, or as a copy of ?from. @param {Address} address @returns {View} */
export function aclEditorView({ id, params }) {
  const kept = keeper();
  const fields = aclForm(kept.fields());
  /** What the edits are based on. @type {Api.Acl | undefined} */
  let stored;
  let [ready, saved, newest] = [false, false, 0];
  const [banner, verdict, outcome] = [h('div'), h('div', { class: 'badges', role: 'status' }), h('div', 'stack padded')];

  /** @param {Content} summary @param {Content[]} details */
  function tell(summary, ...details) {
    patch(verdict, summary);
    patch(outcome, ...details);
  }

  async function check() {
    const turn = ++newest;
    const draft = fields.read();
    if (!draft) return tell(badge('Not checked', 'bad'), muted('Correct the marked fields.'));
    try {
      const { findings, changes } = await kept.previewSave(draft, stored);
      if (turn !== newest) return;
      tell([badge('Valid', 'good'), findingCounts(findings)], changes.length > 0 ? changeList(changes) : muted('Nothing differs from what is stored.'),
        findingList(fields.mark(findings), atRecord));
    } catch (error) {
      if (turn !== newest) return;
      const findings = error instanceof ApiError ? error.findings : [];
      const others = fields.mark(findings);
      if (findings.length > 0) tell(findingCounts(findings), findingList(others, atRecord) ?? muted('See the marked fields.'));
      else tell(hasCode(error, Code.UNAVAILABLE) ? badge('Not checked', 'warn') : badge('Refused', 'bad'), failure(error));
    }
  }

  function submit() {
    const [draft, base] = [fields.read(), stored];
    if (!draft) return void editor.querySelector('[aria-invalid=true]')?.scrollIntoView({ block: 'center' });
    review({
      title: base ? `Save ${base.id}?` : 'Create this ACL?',
      verb: 'Save',
      preview: () => kept.previewSave(draft, base),
      async commit() {
        const written = await kept.save(draft, base);
        saved = true;
        location.hash = addressOf('acls', written.id);
        void reportWrite('Saved', written.revision);
      },
    });
  }

  /** @param {Api.Acl} acl */
  function buildOn(acl) {
    stored = acl;
    fields.load(kept.draftOf(acl));
    fields.lock(kept.key);
    fill(banner);
    void check();
  }

  async function refresh() {
    const source = id || (!ready && params.get('from'));
    try {
      const acl = source ? await getOne('acls', source) : undefined;
      if (saved) return;
      if (!id || !acl) {
        if (!ready) fields.load(acl ? { ...kept.draftOf(acl), id: '' } : { app: params.get('app') });
      } else if (acl.etag === stored?.etag) {
        fill(banner);
      } else if (!fields.hasEdits()) {
        buildOn(acl);
      } else {
        const theirs = { record: `acls/${id}`, action: 'ACTION_UPDATED', before: { stored }, after: { acl } };
        patch(banner, h('div', 'stack', notice('warn', 'Someone has changed this ACL since you opened it. The fields that you edited will keep your values.',
          button('Put my edits on top', () => buildOn(acl))), changeList([theirs])));
      }
      ready = true;
      editor.hidden = false;
    } catch (error) {
      patch(banner, failure(error));
    }
  }

  const editor = form('editor', submit,
    h('div', 'card', fields.element),
    h('aside', { class: 'card', 'aria-label': 'Check' }, h('header', '', h('h2', '', 'Check'), verdict), outcome,
      h('footer', 'actions', link(addressOf('acls', id), 'Cancel', 'button'), h('button', 'primary', 'Review and save'))));
  editor.hidden = true;
  const checkSoon = afterTyping(check);
  editor.addEventListener('input', () => {
    newest++;
    patch(verdict, badge('Checking…'));
    checkSoon();
  });
  tell(undefined, muted('The server checks the ACL as you type, and what would change shows here.'));
  const title = id ? `Edit ${id}` : 'New ACL';
  const about = isBamboo() ? "It is kept in ZooKeeper as a service of Bamboo's." : 'Nothing is stored until you have reviewed it.';
  return { title, refresh, hasEdits: () => !saved && fields.hasEdits(), content: [pageHead(title, about), banner, editor] };
}
