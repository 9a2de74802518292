// The two places where ACLs are kept: the registry, and the ZooKeeper path that Bamboo shares.

import { call, get, recordPath } from '../lib/api.js';
import { isObject } from '../lib/diff.js';
import { previewOf } from '../ui/dialog.js';
import { aclFields, serviceFields } from './acl-form.js';

/** @import {Preview} from '../ui/dialog.js' */
/** @import {Draft, Group} from './acl-form.js' */

/**
 * The stored ACL is unset for a new one. Each write carries its etag.
 * @typedef {object} Keeper
 * @property {() => Group[]} fields
 * @property {string} key The field that cannot change.
 * @property {(acl: Api.Acl) => Draft} draftOf
 * @property {(draft: Draft, stored?: Api.Acl) => Promise<Preview>} previewSave
 * @property {(draft: Draft, stored?: Api.Acl) => Promise<{id: string, revision: string}>} save
 * @property {(stored: Api.Acl) => Promise<Preview>} previewDelete
 * @property {(stored: Api.Acl) => Promise<string>} remove Returns the revision.
 */

/** @param {object} changes @returns {Promise<Api.ApplyResponse>} */
const apply = (changes) => call('POST', 'records:apply', { body: changes });
const DRY_RUN = { validateOnly: true, returnRecords: true };

/** @param {Api.Acl} acl */
const deletion = (acl) => ({ deletes: [{ record: `acls/${acl.id}`, etag: acl.etag }] });

/** @type {Keeper} */
export const registry = {
  fields: aclFields,
  key: 'id',
  draftOf: (acl) => ({ ...acl }),
  async previewSave(draft, stored) {
    const response = await apply({ records: [{ acl: { ...draft, etag: stored?.etag } }], ...DRY_RUN });
    const own = response.results.find((result) => result.record === `acls/${draft['id']}`);
    if (!stored && own && own.action !== 'ACTION_CREATED') throw new Error(`There is an ACL "${draft['id']}" already. Choose another id, or edit that one.`);
    return previewOf([response]);
  },
  save: (draft, stored) => call('PUT', recordPath('acls', String(draft['id'])), { body: { ...draft, etag: stored?.etag }, query: { createOnly: !stored } }),
  previewDelete: async (stored) => previewOf([await apply({ ...deletion(stored), ...DRY_RUN })]),
  remove: async (stored) => (await apply(deletion(stored))).revision,
};

/** What ZooKeeper has, even if it was refused. @param {Api.Acl} acl */
function serviceDraft(acl) {
  const { Acl: expression = acl.expression, ...config } = (acl.bamboo?.stored ?? acl.bamboo)?.config ?? {};
  return { app: acl.app || acl.bamboo?.unusualId, expression, bamboo: { config } };
}

/** @param {Draft} draft @param {Api.Acl | undefined} stored */
function serviceOf({ app = '', expression = '', bamboo }, stored) {
  const config = isObject(bamboo) && isObject(bamboo['config']) ? bamboo['config'] : {};
  return { id: stored ? app : String(app).replace(/^\/?(?=.)/, '/'), config: { ...config, Acl: expression } };
}

/** @param {Draft} draft @param {Api.Acl | undefined} stored @param {boolean} validateOnly @returns {Promise<Api.PutBambooServiceResponse>} */
function putService(draft, stored, validateOnly) {
  return call('POST', 'bambooServices:put', { body: { service: serviceOf(draft, stored), etag: stored?.etag, createOnly: !stored, validateOnly } });
}

/** @param {Api.Acl | undefined} acl */
const asStored = (acl) => acl && { service: serviceOf(serviceDraft(acl), acl) };

async function newestRevision() {
  const store = await get('store');
  return store.position?.revision ?? '0';
}

/** @type {Keeper} */
export const bamboo = {
  fields: serviceFields,
  key: 'app',
  draftOf: serviceDraft,
  async previewSave(draft, stored) {
    const { result, findings } = await putService(draft, stored, true);
    if (!result || result.action === 'ACTION_UNCHANGED') return { findings, changes: [] };
    return { findings, changes: [{ ...result, before: asStored(stored), after: { service: serviceOf(draft, stored) } }] };
  },
  async save(draft, stored) {
    const { result } = await putService(draft, stored, false);
    return { id: result?.record.slice('acls/'.length) ?? '', revision: await newestRevision() };
  },
  previewDelete: async (stored) => ({ findings: [], changes: [{ record: `acls/${stored.id}`, action: 'ACTION_DELETED', before: asStored(stored) }] }),
  async remove(stored) {
    await call('POST', 'bambooServices:delete', { body: { id: serviceDraft(stored).app, etag: stored.etag } });
    return newestRevision();
  },
};
