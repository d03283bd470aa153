import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { reuseOf } from './load-estimator.ts';
import { NodeStatistics } from './node-statistics.ts';
import { RecentLoad } from './recent-load.ts';

const MINUTE = 60_000;

beforeEach(() => void vi.useFakeTimers({ now: 0 }));
afterEach(() => void vi.useRealTimers());

test('a sample of the keys adds no traffic, whichever of its commands a check has seen', async () => {
  const statistics = new NodeStatistics();
  let checks = 0;
  // Clients run ten commands a second, and each check runs one.
  const check = (sampled) => {
    vi.advanceTimersByTime(1000);
    const info = { run_id: 'a', total_commands_processed: 11 * checks++ + sampled };
    statistics.record({ info, latencyMs: 1 }, -Infinity, 0);
    return [statistics.traffic, statistics.stats.opsPerSecond];
  };
  check(0);
  expect(check(0)).toEqual([10, 10]);
  await statistics.whileSampling(async (countCommands) => {
    expect(check(500)).toEqual([10, 10]);
    countCommands(1000);
  });
  for (const sampled of [500, 1000, 1000]) expect(check(sampled)).toEqual([10, 10]);
  expect(statistics.history(10)).toHaveLength(6);
});

test("the day's average counts every reading once, and a peak is forgotten after a day", () => {
  const load = new RecentLoad();
  const minutesAt = (minutes, rate) => {
    for (let minute = 0; minute < minutes; minute++) {
      vi.advanceTimersByTime(MINUTE);
      load.record(rate);
    }
    return [load.peak, Math.round(load.average)];
  };
  for (const rate of [900, 0, 0]) load.record(rate);
  expect(minutesAt(1, 100)).toEqual([900, 250]);
  expect(minutesAt(24 * 60 - 2, 100)).toEqual([900, 100]);
  expect(minutesAt(1, 100)).toEqual([100, 100]);
});

test.for([
  ['is used for a minute while the size stays', {}, 'slots', MINUTE - 1, 'if-similar'],
  ['is taken again after that', {}, 'slots', MINUTE, 'no'],
  ['is taken again when the slots have changed', { slots: '0' }, 'monitoring', 0, 'no'],
  ['that is rough does for totals', { rough: true }, 'totals', 0, 'if-similar'],
  ['that is rough does not do for each slot', { rough: true }, 'slots', 0, 'no'],
  [
    'does for the metrics for five minutes, with no look at the node',
    { rough: true },
    'monitoring',
    5 * MINUTE - 1,
    'yes',
  ],
  ['does not do for them for longer', {}, 'monitoring', 5 * MINUTE, 'no'],
])('a sample %s', ([, change, detail, now, expected]) =>
  expect(reuseOf({ at: 0, slots: '0-9', rough: false, ...change }, '0-9', detail, now)).toBe(expected),
);
