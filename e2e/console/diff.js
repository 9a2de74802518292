import assert from 'node:assert/strict';
import { test } from 'node:test';
import { diff } from '../../gateway/internal/console/web/lib/diff.js';

/** @param {object} before @param {object} after */
const changed = (before, after) => diff(before, after).filter(({ mark }) => mark !== ' ').map(({ mark, field, text }) => `${mark}${field}=${text}`);

test('a diff shows the empty values that mean something, and no others', () => {
  assert.deepEqual(changed({ etag: 'a', priority: 0, hosts: [], balance: 'BALANCE_UNSPECIFIED' }, { etag: 'b' }), []);
  assert.deepEqual(changed({}, { weight: 0, env: { A: '' }, policy: { rewrite: { from: '', to: '' } } }), ['+weight=0', '+env.A=""', '+policy.rewrite={}']);
  assert.deepEqual(changed({ template: 'a\nb\nc\nd\n' }, { template: 'x\nb\nc\ny\n' }), ['-template=a', '+template=x', '-template=d', '+template=y']);
});

test('a diff has exactly the lines of both sides', () => {
  let seed = 1;
  const random = (/** @type {number} */ below) => (seed = (seed * 48271) % 2147483647) % below;
  const lines = (/** @type {number} */ n) => Array.from({ length: n }, () => 'abcd'.charAt(random(4)));
  for (const size of [...Array.from({ length: 500 }, () => 9), 20_000]) {
    const [before, after] = [lines(size - random(10)), lines(size - random(10))];
    const found = diff({ hosts: before }, { hosts: after });
    assert.deepEqual(found.filter(({ mark }) => mark !== '+').map(({ text }) => text), before);
    assert.deepEqual(found.filter(({ mark }) => mark !== '-').map(({ text }) => text), after);
  }
});
