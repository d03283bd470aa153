import { SlotwiseError } from '@slotwise/protocol';
import { expect, onTestFinished, test, vi } from 'vitest';
import { ReplyError } from '../../redis/connection.ts';
import { NodeHealth } from './node-health.ts';

const refused = new SlotwiseError('node-unreachable', 'refused');

function upNode() {
  const health = new NodeHealth(3000);
  health.pass();
  return health;
}

test('commands of our own that are counted a check late add no traffic', () => {
  vi.useFakeTimers();
  onTestFinished(() => void vi.useRealTimers());
  const health = upNode();
  const check = (commands, own, afterMs) => {
    vi.advanceTimersByTime(afterMs);
    health.record({ info: { run_id: 'a', total_commands_processed: commands }, latencyMs: 1 }, own, -Infinity);
  };
  check(0, 0, 0);
  check(2010, 0, 1000);
  check(2030, 2000, 2000);
  expect(health.traffic).toBe(10);
});

test('a node is down only after failures that are both many and lasting', () => {
  const [brief, few, down] = [upNode(), upNode(), upNode()];
  for (const at of [0, 1, 2, 3, 2999]) brief.fail(refused, 'nobody', at);
  for (const at of [0, 60_000]) few.fail(refused, 'nobody', at);
  for (const at of [0, 1500, 3000]) down.fail(refused, 'nobody', at);
  expect([brief.status, few.status, down.status]).toEqual(['up', 'up', 'down']);
});

test('a node that passes every other check keeps the status that it has', () => {
  const [up, down] = [upNode(), upNode()];
  down.overdue('n1', 0, 3, 3000);
  for (let at = 4000; at < 60_000; at += 2000) {
    for (const health of [up, down]) {
      health.pass();
      health.fail(refused, 'nobody', at);
    }
    expect([up.status, down.status]).toEqual(['up', 'down']);
  }
});

test('a node that answers slowly comes up, and a pause of the coordinator takes none down', () => {
  const health = upNode();
  health.overdue('n1', 0, 1, 600_000);
  expect(health.status).toBe('up');
  health.overdue('n1', 0, 3, 602_000);
  expect(health.status).toBe('down');
  for (const asked of [700_000, 710_000]) {
    health.overdue('n1', asked, 2, asked + 2000);
    health.pass();
  }
  expect(health.status).toBe('up');
});

test('a node that answers with an error is not silent, so it keeps its slots', () => {
  const health = upNode();
  health.fail(refused, 'nobody', 5);
  expect(health.silentSince).toBe(5);
  health.fail(new ReplyError('node-unreachable', 'full', 'ERR max number of clients reached'), 'nobody', 10);
  expect(health.silentSince).toBeUndefined();
});
