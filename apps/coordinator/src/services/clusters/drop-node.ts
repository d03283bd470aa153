import type { DropNode } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { reassignSlots } from '../../controller/reassign-slots.ts';
import { assertMayDrop, holdsOfSlotsOf, withoutDroppedNode } from '../../decide/reassign-slots.ts';
import type { Cluster } from '../../model/records.ts';

/**
 * Removes a dead node for good. Its keys stay on it, but the cluster never looks at them again. `keys` is its last
 * count.
 */
export async function dropNode(
  cluster: ClusterController,
  id: string,
  request: DropNode,
  keys: number | undefined,
): Promise<Cluster> {
  await reassignSlots(cluster, {
    dead: [id],
    reason: `Node ${id} dropped`,
    restored: (record) => (request.strays === 'restore-missing' ? holdsOfSlotsOf(record, [id]) : []),
    discardsStrays: request.strays === 'delete',
    assertAllowed: (record) => assertMayDrop(record, id, request, { liveness: cluster.livenessOf(id), keys }),
    settle: (after) => withoutDroppedNode(after, id, cluster.ports.runtime.now()),
  });
  return cluster.record;
}
