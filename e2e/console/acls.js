import assert from 'node:assert/strict';
import { apply, confirm, go, inTab, press, rest, row, secured, shows, storedAcl, user, visit } from './browser.js';

inTab('an ACL is checked as it is typed, reviewed, saved and deleted', async (page) => {
  await visit(page, secured, 'new-acl?app=/blog');
  const [hosts, check] = [page.getByLabel('Hosts'), page.getByLabel('Check')];
  await page.getByLabel('Id', { exact: true }).fill('api');
  await hosts.fill('news.test bad!');
  await shows(page.locator('.field', { has: hosts }), 'HOST_INVALID', 'bad!');
  assert.equal(await hosts.getAttribute('aria-invalid'), 'true');
  await hosts.fill('news.test, www.news.test');
  await shows(check, 'There is an ACL "api" already');
  await page.getByLabel('Id', { exact: true }).fill('news');
  await page.getByLabel('Expression').fill('nonsense 1');
  await shows(page.locator('.field .findings'), 'nonsense');
  await page.getByLabel('Expression').fill('');
  await shows(check, 'Valid');
  await assert.rejects(storedAcl('news'), /does not exist/);

  await hosts.press('Enter');
  await confirm(page, 'Save', /deleted\s*acls\/_default\/default\/blog/, /created\s*acls\/news/, /\+\s*hosts\s*www.news.test/);
  await shows(page.locator('.toasts'), 'Live on 1 agent');
  assert.deepEqual((await storedAcl('news')).hosts, ['news.test', 'www.news.test']);

  await press(page, 'Delete');
  await confirm(page, 'Delete', /created\s*acls\/_default\/default\/blog/);
  await shows(row(page, '_default/default/blog'), 'blog.example.com');
  await assert.rejects(storedAcl('news'), /does not exist/);
});

/** @param {Api.Acl} acl */
const spec = ({ etag: _etag, revision: _revision, updateTime: _time, status: _status, ...rest }) => rest;

inTab('an edit loses no other field, and nothing that another wrote meanwhile', async (page) => {
  await apply(secured, { acl: {
    id: 'rich', hosts: ['rich.test'], paths: ['/a', '/b'], groups: ['default'], listeners: ['http'],
    split: [{ app: '/shop', weight: 1 }, { app: '/api', weight: 0, port: '0' }], splitByClient: true,
    policy: {
      allowSources: ['127.0.0.0/8'], rateLimit: { requests: 5, period: '60s', shared: true }, rewrite: { redirects: true }, hsts: {},
      basicAuth: { users: [{ name: 'ann', password: 'a long password' }] }, requestHeaders: { set: { 'X-Team': 'a' }, remove: ['Cookie'] },
    },
  } });
  const before = await storedAcl('rich');
  await visit(page, secured, 'edit-acl/rich');
  await shows(page.getByLabel('Check'), 'Nothing differs');
  await page.getByLabel('Hosts').fill('mine.test');

  user.dropsEdits = false;
  await go(page, 'fleet');
  user.dropsEdits = true;
  assert.match(page.url(), /edit-acl/);
  await rest(secured, 'PATCH v1/acls/rich', { paths: ['/theirs'] });
  await shows(page.locator('main'), 'Someone has changed this ACL', /\+\s*paths\s*\/theirs/);
  await press(page, 'Review and save');
  await shows(page.getByRole('dialog'), 'ETAG_STALE');
  assert.ok(await page.getByRole('button', { name: 'Save', exact: true }).isDisabled());
  await page.keyboard.press('Escape');
  await press(page, 'Put my edits on top');
  await press(page, 'Review and save');
  await confirm(page, 'Save', 'mine.test');
  assert.deepEqual(spec(await storedAcl('rich')), { ...spec(before), hosts: ['mine.test'], paths: ['/theirs'] });

  await go(page, 'edit-acl/rich');
  await page.getByLabel('As JSON').fill('{"hosts": ');
  await shows(page.locator('.field'), 'This is not JSON');
  await page.getByLabel('As JSON').fill('{"hosts": ["other.test"]}');
  await shows(page.locator('.field'), 'has a field of its own');
});

inTab('a default ACL is replaced by a split', async (page) => {
  await visit(page, secured, 'acls/_default/default/blog');
  await page.getByRole('link', { name: 'Replace with a custom ACL' }).click();
  await page.getByLabel('Id', { exact: true }).fill('blog');
  await press(page, 'Add an app to a split');
  await page.keyboard.type('/shop');
  await press(page, 'Review and save');
  await confirm(page, 'Save', 'blog.example.com');
  const { app, split } = await storedAcl('blog');
  assert.deepEqual([app, split.map((share) => [share.app, share.weight])], ['', [['/blog', 90], ['/shop', 10]]]);
  await go(page, 'apps');
  await shows(row(page, '/blog'), 'custom', '90% of split');
});
