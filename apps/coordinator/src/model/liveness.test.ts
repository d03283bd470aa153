import { SlotwiseError } from '@slotwise/protocol';
import { expect, test } from 'vitest';
import { Liveness } from './liveness.ts';

const refused = new SlotwiseError('node-unreachable', 'refused');

function upNode() {
  const liveness = new Liveness(3000);
  liveness.pass(0);
  return liveness;
}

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
    for (const liveness of [up, down]) {
      liveness.pass(0);
      liveness.fail(refused, 'nobody', at);
    }
    expect([up.status, down.status]).toEqual(['up', 'down']);
  }
});

test('a node that answers slowly comes up, and a pause of the coordinator takes none down', () => {
  const liveness = upNode();
  liveness.overdue('n1', 0, 1, 600_000);
  expect(liveness.status).toBe('up');
  liveness.overdue('n1', 0, 3, 602_000);
  expect(liveness.status).toBe('down');
  for (const asked of [700_000, 710_000]) {
    liveness.overdue('n1', asked, 2, asked + 2000);
    liveness.pass(0);
  }
  expect(liveness.status).toBe('up');
});

test('a node that answers with an error is not silent, so it keeps its slots', () => {
  const liveness = upNode();
  liveness.fail(refused, 'nobody', 5);
  expect(liveness.silentSince).toBe(5);
  liveness.fail(
    Object.assign(new SlotwiseError('node-unreachable', 'full'), { reply: 'ERR max number of clients' }),
    'nobody',
    10,
  );
  expect(liveness.silentSince).toBeUndefined();
});
