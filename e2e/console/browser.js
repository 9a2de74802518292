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

/**
 * Declares a test with a tab of its own. An uncaught error or a breach of the content policy fails it.
 * @param {string} name @param {(page: Page) => Promise<void>} body
 */
export function inTab(name, body) {
  test(name, async () => {
    const page = await context.newPage();
    /** @type {string[]} */
    const faults = [];
    page.on('pageerror', (error) => faults.push(error.stack ?? error.message));
    page.on('console', (message) => /Content Security Policy|Trusted/.test(message.text()) && faults.push(message.text()));
    try {
      await body(page);
      assert.deepEqual(faults, []);
    } catch (error) {
      console.log(page.url(), faults, await page.locator('body').innerText());
      throw error;
    } finally {
      await page.close();
    }
  });
}

/** @param {Page} page @param {string} token */
export async function signIn(page, token) {
  await page.getByLabel('Token').fill(token);
  await page.keyboard.press('Enter');
}

/** Opens the console, and signs in if the server needs that. @param {Page} page @param {Server} server @param {string} address */
export async function visit(page, server, address) {
  await page.goto(`${server.url}/#/${address}`);
  if (server.token) await signIn(page, server.token);
  await page.locator('.sidebar').waitFor();
}

/** Goes to another page of the console. @param {Page} page @param {string} address */
export async function go(page, address) {
  await page.goto(new URL(`#/${address}`, page.url()).href);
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
