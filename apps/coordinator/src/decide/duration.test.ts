import { expect, test } from 'vitest';
import { estimateSeconds, plannedDurations, ranAtFullSpeed } from './duration.ts';

const STORE = { purpose: 'store' };

const work = (keysMoved, now = 0) => ({
  keysMoved,
  bytesMoved: keysMoved * 100,
  nodes: [{ id: 'a', before: { keys: keysMoved * 4 } }],
  moves: [{ from: 'a' }],
  load: { now },
});

test("an estimate follows the cluster's past migrations, and not one that was paused", () => {
  const past = [60, 6000].map((seconds) => ({ work: work(1e6), seconds }));
  expect(estimateSeconds(work(1e6), STORE, past)).toBe(60);
  expect(estimateSeconds(work(2e6), STORE, past) / 120).toBeCloseTo(1, 1);
});

test('a busy cluster is expected to take longer', () =>
  expect(estimateSeconds(work(1e6, 5000), STORE, [])).toBeGreaterThan(estimateSeconds(work(1e6), STORE, [])));

test('a migration that was held back is not consulted', () => {
  const free = { state: 'completed', report: { actual: { keys: 5 } } };
  const held = [{ maxBytesPerSecond: 1 }, { window: {} }, { reason: 'A node restarted.' }, { state: 'aborted' }];
  expect([free, ...held.map((change) => ({ ...free, ...change }))].filter(ranAtFullSpeed)).toEqual([free]);
});

test('the stream is expected to be quicker, and trusted users to slow the clean-up of a store alone', () => {
  const streamed = { ...work(1e6), movers: [{ mover: 'stream' }] };
  const parts = (work, cluster) =>
    plannedDurations({ ...work, estimatedSeconds: estimateSeconds(work, cluster, []) }, cluster);
  const plain = parts(work(1e6), STORE);
  expect(parts(streamed, STORE).copy).toBeLessThan(plain.copy / 1.5);
  expect(parts(work(1e6), { ...STORE, trustedUsers: ['backup'] }).cleanUp).toBeGreaterThan(3 * plain.cleanUp);
  expect(parts(work(1e6), { purpose: 'cache', trustedUsers: ['backup'] })).toEqual(plain);
});
