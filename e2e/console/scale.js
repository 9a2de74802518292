import assert from 'node:assert/strict';
import { apply, inTab, load, open, press, rest, row, shows } from './browser.js';

inTab('at 10,000 apps it reads and draws one page, whatever is written', async (page) => {
  await apply(open, { group: { id: 'many', listeners: [{ name: 'http', bind: '127.0.0.1:8080' }], defaultAcl: { hosts: ['host-{{.Name}}.test'] } } },
    ...Array.from({ length: 10_000 }, (_, i) => ({ app: { id: `/many/${String(i).padStart(4, '0')}` } })));
  /** @type {URL[]} */
  const calls = [];
  let largestReply = 0;
  page.on('request', (request) => request.url().startsWith(`${open.url}/v1/`) && calls.push(new URL(request.url())));
  page.on('response', (response) => response.body().then(({ length }) => (largestReply = Math.max(largestReply, length)), () => {}));
  /** @param {string} kind */
  const reads = (kind) => calls.filter(({ pathname }) => pathname === `/v1/${kind}`).length;
  const rows = page.locator('main tbody tr');

  await load(page, open, 'apps');
  await shows(row(page, '/many/0049'), 'host-0049.test');
  await shows(page.locator('.sidebar a'), 'Apps', '10,000');
  assert.equal(await rows.count(), 50);
  assert.ok((await page.locator('*').count()) < 1500);
  await press(page, 'Next');
  await shows(rows.first(), '/many/0050');
  await page.getByRole('searchbox').fill('host-9876');
  await shows(row(page, '/many/9876'), 'none');
  assert.equal(await rows.count(), 1);

  // While one read is held up, no number of writes starts another.
  const held = new Promise((/** @type {(go: () => Promise<void>) => void} */ hold) => void page.route('**/v1/apps?*', (route) => hold(() => route.continue()), { times: 1 }));
  /** @param {number} i @returns {Promise<Api.Task>} */
  const addTask = (i) => rest(open, `PUT v1/tasks/t${i}`, { app: '/many/9876', host: '127.0.0.1', ports: [9000 + i] });
  await addTask(0);
  const release = await held;
  const before = reads('apps');
  for (let i = 1; i < 29; i++) await addTask(i);
  await shows(page.locator('.connection'), `revision ${(await addTask(29)).revision}`);
  assert.equal(reads('apps'), before);
  await release();
  await shows(row(page, '/many/9876'), '30 of 30');

  assert.ok(reads('acls') <= reads('apps') && reads('routes') <= reads('apps'), String(calls));
  assert.deepEqual([...new Set(calls.map(({ pathname }) => pathname.slice('/v1/'.length)))].sort(), ['acls', 'apps', 'caller', 'routes', 'sources', 'store', 'store:watch']);
  assert.ok(largestReply > 10_000 && largestReply < 100_000, `${largestReply} bytes`);
});
