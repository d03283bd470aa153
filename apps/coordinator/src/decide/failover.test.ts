import { expect, test } from 'vitest';
import { decideFailover } from './failover.ts';

const link = { id: 'a', runId: 'replica', inSync: true, catchUpTo: { replicationId: 'history', offset: 0 } };
const node = { id: 'n1', primary: { runId: 'primary' }, replicas: [{ url: 'b:1', link }], waitsForReplica: true };
const cluster = { purpose: 'store', nodes: [node], freezes: [] };

function failsOver(sign, forMs, { isConnected = true, stalledForMs = forMs, downAfterMs = 3000 } = {}) {
  const seen = { runId: 'replica', priority: 100, keys: 1, replication: { id: 'history', isConnected } };
  const context = { silence: { sign, forMs }, stateOf: () => ({ seen, stalledForMs }), downAfterMs };
  return decideFailover(cluster, node, context).length > 0;
}

test.each([
  ['unanswered', 1500],
  ['accepts', 6000],
  ['script', 30_000],
])('a primary whose silence is of the kind %s is replaced after %d ms', (sign, ms) => {
  expect([failsOver(sign, ms - 1), failsOver(sign, ms)]).toEqual([false, true]);
  expect([2 * ms - 1, 2 * ms].map((each) => failsOver(sign, each, { downAfterMs: 6000 }))).toEqual([false, true]);
});

test('where writes did not wait, a replica that had long been cut off is not promoted', () => {
  const seen = { runId: 'replica', priority: 100, keys: 1, replication: { id: 'history', isConnected: false } };
  const context = {
    silence: { sign: 'refuses', forMs: 0 },
    stateOf: () => ({ seen, isStale: true }),
    downAfterMs: 3000,
  };
  expect(decideFailover(cluster, node, context)).toHaveLength(1);
  expect(decideFailover(cluster, { ...node, waitsForReplica: undefined }, context)).toEqual([]);
});

test('a primary that refuses connections is replaced at once', () => {
  expect(failsOver('refuses', 0, { isConnected: false })).toBe(true);
});

test.each(['refuses', 'unanswered', 'accepts', 'script'])(
  '%s counts for nothing while a replica hears the primary',
  (sign) => {
    expect(failsOver(sign, 60_000, { stalledForMs: 900 })).toBe(false);
  },
);
