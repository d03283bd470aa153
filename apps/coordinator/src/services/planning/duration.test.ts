import { expect, test } from 'vitest';
import { estimateSeconds, ranAtFullSpeed } from './duration.ts';

const work = (keysMoved, now = 0) => ({
  keysMoved,
  bytesMoved: keysMoved * 100,
  nodes: [{ id: 'a', before: { keys: keysMoved * 4 } }],
  moves: [{ from: 'a' }],
  load: { now },
});

test("an estimate follows the cluster's past migrations, and not one that was paused", () => {
  const past = [60, 6000].map((seconds) => ({ work: work(1e6), seconds }));
  expect(estimateSeconds(work(1e6), past)).toBe(60);
  expect(estimateSeconds(work(2e6), past) / 120).toBeCloseTo(1, 1);
});

test('a busy cluster is expected to take longer', () =>
  expect(estimateSeconds(work(1e6, 5000), [])).toBeGreaterThan(estimateSeconds(work(1e6), [])));

test('a migration that was held back is not consulted', () => {
  const free = { state: 'completed', report: { actual: { keys: 5 } } };
  const held = [{ maxBytesPerSecond: 1 }, { window: {} }, { reason: 'A node restarted.' }, { state: 'aborted' }];
  expect([free, ...held.map((change) => ({ ...free, ...change }))].filter(ranAtFullSpeed)).toEqual([free]);
});
