import assert from 'node:assert/strict';
import { confirm, go, inTab, load, press, rest, row, secured, shows, signIn, storedAcl, visit } from './browser.js';

/** @param {string} id @param {object} grant */
async function newToken(id, grant) {
  /** @type {Api.CreateTokenResponse} */
  const { secret } = await rest(secured, 'POST v1/tokens', { id, grant });
  return secret;
}

inTab('a wrong token is refused, and a viewer is offered no write', async (page) => {
  await load(page, { url: secured.url }, 'apps');
  await signIn(page, 'guess');
  await shows(page.getByRole('alert'), /token/i);
  await signIn(page, await newToken('reader', { role: 'viewer' }));
  await row(page, '/shop').waitFor();
  await page.reload();
  await shows(page.locator('.sidebar'), 'token:reader', 'viewer');
  for (const [address, text] of Object.entries({ apps: '/shop', 'acls/api': 'Live in', history: 'token:root' })) {
    await go(page, address);
    await shows(page.locator('main'), text);
    assert.equal(await page.locator('main :is(button, .button)', { hasText: /New ACL|Edit|Delete|Roll back/ }).count(), 0, address);
  }
  await press(page, 'Sign out');
  await page.getByLabel('Token').waitFor();
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length + document.cookie.length), 0);
});

inTab('an editor hears what it may not route, and keeps its edits when its token is revoked', async (page) => {
  await visit(page, { ...secured, token: await newToken('team', { role: 'editor', prefix: '/blog' }) }, 'new-acl?app=/blog');
  await page.getByLabel('Id', { exact: true }).fill('team');
  await page.getByLabel('Hosts').fill('shop.example.com');
  await shows(page.locator('main'), 'ROUTE_FORBIDDEN');
  await page.getByLabel('Hosts').fill('team.test');
  await rest(secured, 'POST v1/tokens/team:revoke', {});
  await shows(page.locator('.gate'), 'Sign in', 'revoked');
  await signIn(page, secured.token);
  await press(page, 'Review and save');
  await confirm(page, 'Save', 'team.test');
  assert.equal((await storedAcl('team')).app, '/blog');
});
