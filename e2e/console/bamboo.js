import assert from 'node:assert/strict';
import { confirm, go, inTab, press, rest, row, setting, shows, visit } from './browser.js';

const bamboo = { url: setting.bamboo, token: 'sesame' };

inTab("on Bamboo's port it shows the template's own rules, and writes services", async (page) => {
  await visit(page, bamboo, 'apps');
  await shows(row(page, '/shop'), 'template', 'shop.example.com');
  assert.deepEqual((await page.locator('.sidebar nav').innerText()).match(/[a-z]+/gi), ['Apps', 'ACLs', 'Findings']);
  await go(page, 'acls?origin=template');
  await shows(page.locator('main tr'), 'blog.example.com', /line \d+ of the template/);

  await go(page, 'new-acl?app=shop');
  await page.getByLabel('Rule').fill('nonsense 1');
  await shows(page.locator('.field .findings'), 'nonsense');
  await page.getByLabel('Rule').fill('hdr(host) -i first.test');
  await press(page, 'Review and save');
  await confirm(page, 'Save', /created\s*acls\/bamboo\/shop/);

  await page.getByRole('link', { name: 'Edit' }).click();
  await page.getByLabel('Rule').fill('hdr(host) -i store.test');
  await rest(bamboo, 'POST api/services', { id: '/shop', acl: 'hdr(host) -i first.test', config: { Team: 'sales' } });
  await press(page, 'Review and save');
  await shows(page.getByRole('dialog'), 'ETAG_STALE');
  await page.keyboard.press('Escape');
  await press(page, 'Put my edits on top');
  await press(page, 'Review and save');
  await confirm(page, 'Save', /\+\s*config.Acl\s*hdr\(host\) -i store.test/);

  await rest(bamboo, 'POST api/services', { id: '/odd id?', acl: 'path /odd' });
  await go(page, 'acls');
  await page.locator('tr', { hasText: '/odd id?' }).getByRole('link').first().click();
  await press(page, 'Delete');
  await confirm(page, 'Delete', 'path /odd');
  await go(page, 'apps');
  await shows(row(page, '/shop'), 'custom', 'store.test');
});

inTab("Bamboo's port gives nothing without its token, and never the template", async (page) => {
  /** @param {string} path @param {string} token */
  const status = async (path, token) => (await page.request.get(`${bamboo.url}/${path}`, { headers: { Authorization: `Bearer ${token}` } })).status();
  for (const path of ['v1', 'v1/apps', 'v1/store:watch', 'console/../v1/acls']) assert.equal(await status(path, 'wrong'), 401, path);
  for (const path of ['v1/groups/default', 'v1/records:watch', 'v1/agents', 'v1/history', 'v1/certificates']) assert.equal(await status(path, bamboo.token), 404, path);
});
