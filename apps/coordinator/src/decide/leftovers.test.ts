import { expect, test } from 'vitest';
import { withNodeReturned } from './data-loss.ts';
import { presentLeftovers, withMovedKeysGone, withSlotsMoved } from './leftovers.ts';

const nodes = [
  { id: 'n1', slots: '0', primary: {}, replicas: [{}] },
  { id: 'n2', slots: '1', primary: {} },
];
const returned = (cluster, version) =>
  withNodeReturned(cluster, 'n1', { head: { clusterId: 'c', version }, keys: 2, writes: 0 }, 0);

test('seed 77408: a snapshot from before a failover may have writes that a later move lacked, so it gets no proof', () => {
  const failedOver = returned({ id: 'c', purpose: 'store', version: 3, nodes, holds: [] }, 2);
  const moved = withMovedKeysGone(withSlotsMoved(failedOver, [{ from: 'n1', to: 'n2', slots: [1] }], 6), 'n1');
  expect([2, 4].map((version) => presentLeftovers(returned({ ...moved, version: 7 }, version)).length)).toEqual([0, 1]);
});
