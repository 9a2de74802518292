// The browser, and the servers that it is pointed at.

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { chromium } from 'playwright-core';

/** @import {Locator, Page} from 'playwright-core' */
/** @typedef {{url: string, token?: string}} Server */

/** @type {Record<'chromium' | 'secured' | 'adminToken' | 'proxy' | 'pemFile' | 'open' | 'bamboo', string>} */
export const setting = JSON.parse(process.env['CONSOLE_SETTING'] ?? assert.fail('run: go test ./e2e -run TestConsole'));

/** It has TLS, logins and an HAProxy. The tests build on what those before them wrote to it. */
export const secured = { url: setting.secured, token: setting.adminToken };
/** It has no logins, and runs a ZooKeeper ensemble. */
export const open = { url: setting.open };

const PATIENCE_MS = 90_000;

const browser = await chromium.launch({
  executablePath: setting.chromium,
  args: ['--disable-gpu', '--disable-quic', '--no-first-run', '--disable-background-networking', '--disable-component-update', '--disable-sync'],
});
after(() => browser.close());

// The test's CA is not one of the browser's.
const context = await browser.newContext({ ignoreHTTPSErrors: true });
context.setDefaultTimeout(PATIENCE_MS);

// One tab serves all tests, since a new one costs more than most of them.
const tab = await context.newPage();
/** @type {string[]} */
const faults = [];
tab.on('pageerror', (error) => faults.push(error.stack ?? error.message));
tab.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
tab.on('dialog', (dialog) => (dialog.type() === 'beforeunload' || user.dropsEdits ? dialog.accept() : dialog.dismiss()));

/** How the browser's question about unsaved edits is answered. */
export const user = { dropsEdits: true };
/** @type {Server | undefined} */
let visited;

/**
 * Declares a test. An uncaught error or a breach of the content policy fails it.
 * @param {string} name @param {(page: Page) => Promise<void>} body
 */
export function inTab(name, body) {
  test(name, async () => {
    try {
      await tab.setViewportSize({ width: 1280, height: 720 });
      await body(tab);
      assert.deepEqual(faults, []);
    } catch (error) {
      visited = undefined;
      console.log(tab.url(), faults.splice(0), (await tab.locator('body').innerText()).replace(/\s+/g, ' '));
      throw error;
    }
  });
}

/** For a test that has just broken the content policy on purpose. */
export async function expectBreach() {
  if (faults.length === 0) await tab.waitForEvent('console');
  assert.equal(faults.splice(0).length, 1);
}

/** @param {Page} page @param {string} token */
export async function signIn(page, token) {
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
}

/** Loads the console anew, and signs in if there is a token. @param {Page} page @param {Server} server @param {string} address */
export async function load(page, server, address) {
  if (page.url() !== 'about:blank') await page.evaluate(() => sessionStorage.clear());
  await page.goto('about:blank');
  await page.goto(`${server.url}/#/${address}`);
  if (server.token) await signIn(page, server.token);
  await page.locator(server.token ? '.sidebar' : '.brand').waitFor();
  visited = server;
}

/** Is load, unless the tab has this console already. @param {Page} page @param {Server} server @param {string} address */
export async function visit(page, server, address) {
  if (visited !== server) return load(page, server, address);
  await go(page, 'nowhere');
  await go(page, address);
}

/** Goes to another page of the console. @param {Page} page @param {string} address */
export async function go(page, address) {
  await page.evaluate((hash) => new Promise((shown) => {
    if (location.hash === hash) shown(null);
    addEventListener('hashchange', () => shown(null), { once: true });
    location.hash = hash;
  }), `#/${address}`);
}

/** Waits until something has all the texts. @param {Locator} locator @param {(string | RegExp)[]} texts */
export function shows(locator, ...texts) {
  return texts.reduce((/** @type {Locator} */ found, hasText) => found.filter({ hasText }), locator).first().waitFor();
}

/** @param {Page} page @param {string} key */
export const row = (page, key) => page.locator(`tr[data-key="${key}"]`);

/** @param {Page | Locator} within @param {string} name */
export const press = (within, name) => within.getByRole('button', { name, exact: true }).click();

/** Confirms a review once it shows the texts. @param {Page} page @param {string} verb @param {(string | RegExp)[]} texts */
export async function confirm(page, verb, ...texts) {
  await shows(page.getByRole('dialog'), ...texts);
  await press(page.getByRole('dialog'), verb);
  await page.getByRole('dialog').waitFor({ state: 'detached' });
}

/**
 * Calls the API as someone else would, beside the browser.
 * @template Reply
 * @param {Server} server @param {string} request As "PUT v1/apps/a". @param {object} [body]
 * @returns {Promise<Reply>}
 */
export async function rest(server, request, body) {
  const [method, path] = request.split(' ');
  const response = await fetch(`${server.url}/${path}`, { method, body: JSON.stringify(body), headers: server.token ? { Authorization: `Bearer ${server.token}` } : {} });
  const text = await response.text();
  assert.ok(response.ok, `${request}: ${text}`);
  return JSON.parse(text);
}

/** @param {Server} server @param {object[]} records @returns {Promise<Api.ApplyResponse>} */
export const apply = (server, ...records) => rest(server, 'POST v1/records:apply', { records });

/** @param {string} id @returns {Promise<Api.Acl>} */
export const storedAcl = (id) => rest(secured, `GET v1/acls/${id}`);
