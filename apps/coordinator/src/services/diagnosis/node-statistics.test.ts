import { expect, onTestFinished, test, vi } from 'vitest';
import { NodeStatistics } from './node-statistics.ts';

test('a sample of the keys adds no traffic, whichever of its commands a check has seen', async () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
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
