// Who is signed in, and what the server offers.

import { get, offeredCalls } from './api.js';

export const session = {
  /** @type {Set<string>} */
  calls: new Set(),
  /** Unset on Bamboo's port, which has no roles. @type {Api.Caller | undefined} */
  caller: undefined,
  /** @type {Api.Store | undefined} */
  store: undefined,
};

export async function openSession() {
  session.calls = await offeredCalls();
  session.caller = offers('GetCaller') ? await get('caller') : undefined;
  session.store = await get('store');
}

/** @param {string} call */
export const offers = (call) => session.calls.has(call);

/** @param {string} kind */
export const countOf = (kind) => session.store?.records[kind] ?? 0;

export const isBamboo = () => session.store?.bamboo ?? false;

// These only choose which buttons to show. The server decides.
export const isAdmin = () => !session.caller || session.caller.grant?.role === 'ROLE_ADMIN';
export const mayEdit = () => isAdmin() || session.caller?.grant?.role === 'ROLE_EDITOR';
