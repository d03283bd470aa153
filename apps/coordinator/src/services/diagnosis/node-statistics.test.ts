import { expect, onTestFinished, test, vi } from 'vitest';
import { NodeStatistics } from './node-statistics.ts';

test('commands of our own that are counted a check late add no traffic', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const statistics = new NodeStatistics();
  const check = (commands, own, afterMs) => {
    vi.advanceTimersByTime(afterMs);
    statistics.ownCommands = own;
    statistics.record({ info: { run_id: 'a', total_commands_processed: commands }, latencyMs: 1 }, -Infinity, 0);
  };
  check(0, 0, 0);
  check(2010, 0, 1000);
  check(2030, 2000, 2000);
  expect(statistics.traffic).toBe(10);
});
