import assert from 'node:assert/strict';
import { apply, expectBreach, go, inTab, load, press, rest, row, secured, setting, shows, visit } from './browser.js';

/** @param {string} name @param {Record<string, string>} env */
const app = (name, env = { SUBDOMAIN: name }) => ({ app: { id: `/${name}`, env } });

inTab('an empty server says what to do, and fills as records come', async (page) => {
  /** @type {Set<string>} */
  const origins = new Set();
  page.on('request', (request) => origins.add(new URL(request.url()).origin));
  await load(page, secured, 'acls');
  const main = page.locator('main');
  for (const [address, text] of Object.entries({
    acls: 'No ACLs yet', ensembles: 'No ensembles yet', certificates: 'No certificates yet', findings: 'No record has a finding',
    'apps/none': 'apps/none does not exist', 'no-such%': 'No such page', '': 'No apps yet',
  })) {
    await go(page, address);
    await shows(main, text);
  }
  await apply(secured,
    { group: { id: 'default', listeners: [{ name: 'http', bind: setting.proxy }], defaultAcl: { hosts: ['{{.Env.SUBDOMAIN}}.example.com'] } } },
    app('shop'), app('blog'), app('api'), app('worker', {}),
    { task: { id: 'shop-1', app: '/shop', host: setting.proxy.split(':')[0], ports: [9001] } },
    { acl: { id: 'api', app: '/api', hosts: ['shop.example.com'], paths: ['/api'] } });
  await shows(row(page, '/shop'), 'default', 'shop.example.com', '1 of 1');
  await shows(row(page, '/api'), 'custom', 'shop.example.com/api');
  await shows(row(page, '/worker'), 'No rule reaches it', '1 warning', 'SUBDOMAIN');
  await go(page, 'findings');
  await shows(main, 'DEFAULT_ACL_VALUE_MISSING', 'apps/worker');
  assert.deepEqual([...origins], [secured.url]);
});

inTab('the keyboard reaches an app, and an update keeps the focus', async (page) => {
  await visit(page, secured, 'history');
  await page.keyboard.type('ga');
  await row(page, '/worker').waitFor();
  await page.keyboard.type('/SHOP.example');
  await row(page, '/worker').waitFor({ state: 'detached' });
  assert.match(page.url(), /search=SHOP.example$/);
  await page.keyboard.press('Escape');
  await page.keyboard.type('jj');
  await apply(secured, app('old', { SUBDOMAIN: 'oldshop' }));
  await row(page, '/old').waitFor();
  await page.keyboard.press('Enter');
  await shows(page.locator('h1:focus'), '/shop');
  await shows(page.getByLabel("Routes in the proxies' files"), 'shop.example.com', '_default/default/shop');
  await shows(row(page, 'shop-1'), ':9001', 'running');
  await page.keyboard.type('?');
  await shows(page.getByRole('dialog'), 'Next row');
});

inTab("users' text stays text, and the browser would refuse it as markup", async (page) => {
  const markup = '<img src=x onerror=alert(1)></td><b>bold';
  await apply(secured, app('old', { [markup]: markup }));
  await visit(page, secured, 'apps/old');
  await page.getByText('All settings').click();
  await shows(page.locator('dd'), markup);
  await go(page, `acls/${encodeURIComponent(markup)}`);
  await shows(page.locator('h1'), markup);
  assert.equal(await page.locator('main img, main b').count(), 0);

  const policy = (await fetch(secured.url)).headers.get('Content-Security-Policy') ?? '';
  assert.match(policy, /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/);
  assert.doesNotMatch(policy, /unsafe/);
  await assert.rejects(page.evaluate(() => void (document.body.innerHTML = '<b>')), /TrustedHTML/);
  await expectBreach();
});

inTab('a page that cannot be read again says that it is old', async (page) => {
  await page.route('**/store:watch', (route) => route.abort());
  await load(page, secured, 'apps');
  await shows(page.getByRole('alert'), 'The connection is lost');
  await row(page, '/old').waitFor();
  await page.route('**/v1/apps?*', (route) => route.abort());
  await rest(secured, 'DELETE v1/apps/old');
  await page.unroute('**/store:watch');
  await shows(page.getByRole('alert'), 'did not answer', 'what was last read');
  await shows(page.locator('.stale'), '/old');
  await page.unroute('**/v1/apps?*');
  await press(page, 'Try again');
  await row(page, '/old').waitFor({ state: 'detached' });
  assert.equal(await page.getByRole('alert').count(), 0);
});

inTab('a long id pushes no column out of its table', async (page) => {
  const name = 'x'.repeat(60);
  await apply(secured, app(`${name}/${name}`, { SUBDOMAIN: name }));
  await page.setViewportSize({ width: 1060, height: 700 });
  await visit(page, secured, 'acls');
  await shows(page.locator('.rows'), name);
  assert.ok(await page.locator('.rows').evaluate((table) => table.clientWidth <= (table.parentElement?.clientWidth ?? 0)));
  await rest(secured, `DELETE v1/apps/${name}/${name}`);
});

inTab('no page is wider than a phone', async (page) => {
  await page.setViewportSize({ width: 360, height: 700 });
  await visit(page, secured, 'check');
  for (const [address, text] of Object.entries({ apps: '/worker', 'apps/shop': 'shop-1', acls: '_default', 'edit-acl/api': 'Nothing differs', fleet: 'HAProxy', history: 'token:root' })) {
    await go(page, address);
    await shows(page.locator('main'), text);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, address);
  }
});
