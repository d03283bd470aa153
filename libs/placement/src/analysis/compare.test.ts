import { expect, test } from 'vitest';
import { compareStrategies } from './compare.ts';
import { readKeySample } from './key-sample.ts';

const nodes = ['a', 'b', 'c'];
const resultOf = (comparison, name) => comparison.results.find((result) => result.name === name);

test('adding a fourth node is measured under every strategy', () => {
  const comparison = compareStrategies({ nodes });
  expect(comparison).toMatchObject({ change: 'add new', failedNode: 'a', recommendation: { name: 'slots' } });
  expect(comparison.minimumMoved).toBeCloseTo(0.25);
  expect(new Set(comparison.results.map((result) => result.strategy.type)).size).toBe(7);
  for (const { name, figures } of comparison.results) {
    expect(Math.abs(figures.moved - (name === 'modulo' ? 0.75 : 0.25)), name).toBeLessThan(0.02);
    expect(figures.heirs.map((heir) => heir.node).sort()).toEqual(['b', 'c']);
    expect(figures.heirs[0].share + figures.heirs[1].share).toBeCloseTo(1);
    expect(figures.peakAfter).toBeCloseTo(Math.max(...figures.shares.map((share) => share.after * 4)));
    expect(figures.lookupNs).toBeGreaterThan(0);
  }
});

test('a strategy that cannot take the change says why', () => {
  const comparison = compareStrategies({ nodes, change: { removeNodes: ['a'] } });
  expect(resultOf(comparison, 'jump').refusal).toMatch(/only its last node/);
  expect(resultOf(compareStrategies({ nodes, change: { weights: { a: 2 } } }), 'modulo').refusal).toMatch(/weights/);
});

test('a sample whose ids crowd the first slots changes the recommendation', () => {
  const keys = Array.from({ length: 20_000 }, (_, id) => `user:${id}`);
  const comparison = compareStrategies({ nodes, keys, keyMapping: { type: 'numeric', width: 10 } });
  expect(resultOf(comparison, 'slots').figures.peakAfter).toBeCloseTo(4);
  expect(resultOf(comparison, comparison.recommendation.name).figures.peakAfter).toBeLessThan(1.1);
  expect(compareStrategies({ nodes, keys }).recommendation.name).toBe('slots');
});

test('a hash tag that no strategy can split is named', () => {
  const keys = Array.from({ length: 2000 }, (_, id) => (id % 2 ? `{tenant}:${id}` : `user:${id}`));
  expect(compareStrategies({ nodes, keys }).recommendation.reason).toMatch(/Slot \d+ alone holds 50/);
});

test('a sample is read as people save it', () => {
  expect(readKeySample('\ufeffa:1\r\n\r\n  b 2 \r3) "c"\n"d"\na:1')).toEqual(['a:1', 'b 2', 'c', 'd']);
  expect(() => readKeySample(' \n')).toThrow(/holds no keys/);
  expect(() => readKeySample('a\0b\0')).toThrow(/not UTF-8/);
});

test.each([
  [{ change: { removeNodes: ['z'] } }, /"z" cannot be removed/],
  [{ change: { addNodes: ['a'] } }, /already one of the nodes/],
  [{ change: { removeNodes: nodes } }, /At least one node/],
  [{ change: { weights: { z: 1 } } }, /"z" cannot be given a weight/],
  [{ failedNode: 'z' }, /"z" cannot fail/],
])('refuses %j', (request, message) => expect(() => compareStrategies({ nodes, ...request })).toThrow(message));

test("a sample in redis-cli's quotes gives the keys themselves", () => {
  const printed = String.raw`1) "caf\xc3\xa9"
2) "say \"hi\"\\x41"
3) "\xff"`;
  expect(readKeySample(printed)).toEqual(['café', 'say "hi"\\x41', '\\xff']);
});
