import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { apply, confirm, go, inTab, open, press, rest, row, secured, setting, shows, storedAcl, visit } from './browser.js';

inTab('a rollback shows what it undoes, and nothing else is undone', async (page) => {
  await rest(secured, 'DELETE v1/acls/blog');
  /** @type {Api.DeleteResponse} */
  const { revision: good } = await rest(secured, 'DELETE v1/acls/rich');
  /** @type {Api.Acl} */
  const { revision: bad } = await rest(secured, 'PATCH v1/acls/api', { paths: ['/oops'] });
  await visit(page, secured, `history/${bad}`);
  await shows(page.locator('main'), 'token:root', /-\s*paths\s*\/api\s*\+\s*paths\s*\/oops/);
  await go(page, 'history');
  await press(row(page, good), 'Roll back to here');
  await shows(page.getByRole('dialog'), /\+\s*paths\s*\/api/);

  await apply(secured, { app: { id: '/late' } });
  await press(page.getByRole('dialog'), 'Roll back');
  await shows(page.getByRole('dialog'), 'Something has changed meanwhile', 'apps/late');
  assert.deepEqual((await storedAcl('api')).paths, ['/oops']);
  await page.getByLabel('Only these records').fill('acls');
  await page.keyboard.press('Enter');
  await page.getByRole('dialog').getByText('apps/late').waitFor({ state: 'detached' });
  await confirm(page, 'Roll back', 'acls/api');
  await shows(page.locator('main tr'), `rollback to ${good}`);
  assert.deepEqual((await storedAcl('api')).paths, ['/api']);
  await rest(secured, 'GET v1/apps/late');
});

inTab('the write of a single task is undone', async (page) => {
  /** @type {Api.Task} */
  const { revision } = await rest(secured, 'PATCH v1/tasks/shop-1', { ports: [9002] });
  await visit(page, secured, `history/${revision}`);
  await press(page, 'Undo this revision');
  await confirm(page, 'Roll back', /\+\s*ports\s*9001/);
});

inTab('explain names the rule that wins, those that lose, and the tasks', async (page) => {
  await visit(page, secured, 'explain?url=shop.example.com/cart');
  await shows(page.locator('[data-key=Rule]'), 'default', '_default/default/shop');
  await shows(page.locator('[data-key="Goes to"]'), 'shop-1', ':9001');
  await page.getByLabel('URL').fill('http://shop.example.com/api/cart');
  await page.keyboard.press('Enter');
  await shows(page.locator('[data-key=Rule]'), 'custom', '/api');
  await shows(page.locator('[data-key="Rules that lost"]'), '_default/default/shop');
  await shows(page.locator('.card > header'), '503 unavailable');
  assert.match(await page.locator('.summary').innerText(), /^acls\/api /);
  await page.getByLabel('URL').fill('http://ann:p@ss@shop.example.com/@me');
  await page.keyboard.press('Enter');
  await shows(page.locator('[data-key="Goes to"]'), 'shop-1', 'with no health check');
  assert.match(decodeURIComponent(page.url()), /\?url=http:\/\/shop.example.com\/@me$/);
});

inTab('a certificate shows when it expires', async (page) => {
  /** @type {Api.Items['certificates']} */
  const { status } = await rest(secured, 'PUT v1/certificates/edge', { pem: readFileSync(setting.pemFile, 'utf8') });
  await visit(page, secured, 'certificates');
  await shows(row(page, 'edge'), /in 36\d days/, status?.expireTime?.slice(0, 10) ?? assert.fail('no expiry'));
});

inTab('the fleet shows a rejection, and the rollout that it stops', async (page) => {
  await rest(secured, 'PATCH v1/groups/default', { rollout: { canaries: 1 } });
  await visit(page, secured, 'fleet');
  const agent = page.locator('.agents tbody tr');
  await shows(agent, 'canary', 'live');
  // The gateway has this port.
  await rest(secured, 'PATCH v1/groups/default', { listeners: [{ name: 'http', bind: new URL(secured.url).host }] });
  await shows(agent, 'rejected', 'address already in use');
  const [live, desired] = await agent.locator('.figure').allInnerTexts();
  assert.ok(Number(live) < Number(desired), `live ${live}, desired ${desired}`);
  await shows(page.locator('.roll'), 'stopped', 'groups/default');
  await press(page, 'Promote now');
  await confirm(page, 'Promote', 'groups/default');
  await shows(page.locator('.toasts'), 'Rejected by 1 agent');
  await rest(secured, 'PATCH v1/groups/default', { listeners: [{ name: 'http', bind: setting.proxy }], rollout: null });
  await shows(page.locator('.card > header'), '1 live');
});

inTab('an ensemble is drawn with its leader, its quorum and its roll', async (page) => {
  await visit(page, open, 'ensembles');
  const card = page.getByLabel('main', { exact: true });
  await shows(card, 'has a quorum', '2 of 2 voters', 'A quorum is 2', 'settled');
  /** @type {Api.Ensemble} */
  const { members, status } = await rest(open, 'GET v1/ensembles/main');
  assert.equal(await card.locator('.ring .leader .member').textContent(), status?.members.find(({ mode }) => mode === 'MODE_LEADER')?.id);
  assert.equal(await card.locator('.ring line').count(), 1);

  // The new member has no agent, so the roll stays at its first step.
  await rest(open, 'PATCH v1/ensembles/main', { members: [...members, { id: 3, addresses: [members[0]?.addresses[0]?.replace(/\d+$/, '3')] }] });
  await shows(card.locator('.roll'), 'waiting', /0 of \d steps done/, 'add member 3 as a voter');
  await shows(row(page, '3'), 'not connected');
});
