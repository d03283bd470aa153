import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const bin = fileURLToPath(new URL('../../apps/cli/dist/slotwise.js', import.meta.url));
const compare = (args, input) => spawnSync(process.execPath, [bin, 'compare', ...args], { input, encoding: 'utf8' });

test('compares strategies with no coordinator', () => {
  const { stdout, status } = compare(['3']);
  expect(status).toBe(0);
  expect(stdout).toMatch(/^slots +0\.0% +0\.0% +25\.0% +2 /m);
  expect(stdout).toMatch(/^modulo +0\.0% +0\.0% +75\.0% /m);
  expect(stdout).toMatch(/^Recommended: slots\./m);
});

test('takes weights, zones and a sample of keys', () => {
  const keys = Array.from({ length: 3000 }, (_, id) => ` user:${id}\r\n`).join('\r\n');
  const { stdout } = compare(['a=2@east,', 'b@east', 'c@west', '--remove', 'b', '--keys', '-', '--json'], keys);
  const { results, ...rest } = JSON.parse(stdout);
  expect(rest).toMatchObject({ change: 'remove b', sampledKeys: 3000, minimumMoved: expect.closeTo(0.25) });
  expect(results[0].figures.heirs).toEqual([{ node: 'c', share: expect.closeTo(1) }]);
  expect(results.find(({ name }) => name === 'jump').refusal).toMatch(/weights/);
});

test.each([
  [['a=1,5', 'b'], /ambiguous/],
  [['a', 'b', '--remove', 'z'], /"z" cannot be removed/],
])('refuses %j', (args, message) => {
  expect(compare(args)).toMatchObject({ status: 2, stdout: '', stderr: expect.stringMatching(message) });
});
