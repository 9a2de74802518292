import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { inTab, open, press, shows, visit } from './browser.js';

inTab('a pasted file is checked, and its blocked flows are drawn', async (page) => {
  await visit(page, open, 'check');
  const [file, required, findings] = [page.getByLabel('File', { exact: true }), page.getByLabel('Required flows'), page.getByLabel('Findings')];
  await file.fill(readFileSync('../../services/validator/testdata/fabric.json', 'utf8'));
  await shows(required.locator('tr:has(th:text-is("the Internet")) .verdict.bad'), 'TCP port 22', 'blocked by wall');
  await shows(required.locator('.verdict.good'), 'TCP port 19000');
  await required.getByText('partly blocked by wall').click();
  await shows(page.getByRole('dialog'), 'node-to-node', 'at priority 4095, on line 20');
  await page.keyboard.press('Escape');
  await press(findings, 'line 20');
  assert.match(await page.evaluate(() => String(getSelection())), /"wall"/);

  await page.getByLabel('Ports').fill('19000');
  await shows(page.getByLabel('Try other flows').locator('.verdict.good'), 'allowed by');

  await page.getByLabel('Open a file').setInputFiles({ name: 'shop.yaml', mimeType: 'text/yaml', buffer: Buffer.from('\uFEFFkind: Acl\r\nid: a\r\napp: /a\r\nhosts: [bäd]\r\n', 'utf16le') });
  await shows(findings, 'HOST_INVALID', 'line 4', 'bäd');
  assert.equal(await required.count(), 0);
  await file.fill('{"resources": [');
  await shows(findings, 'FILE_SYNTAX');
});
