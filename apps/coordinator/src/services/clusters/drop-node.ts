import type { Check, DropNode } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { reassignSlots } from '../../controller/reassign-slots.ts';
import { assertMayDrop, holdsOfSlotsOf, withoutDroppedNode } from '../../decide/reassign-slots.ts';
import { staysSealedCheck, stillSealed } from '../../decide/seal/open-server.ts';

/**
 * Removes a dead node for good. Its keys stay on it, but the cluster never looks at them again. `keys` is its last
 * count. Gives a warning for each of its servers that stays sealed.
 */
export async function dropNode(
  cluster: ClusterController,
  id: string,
  request: DropNode,
  keys: number | undefined,
): Promise<Check[]> {
  await reassignSlots(cluster, {
    dead: [id],
    reason: `Node ${id} dropped`,
    restored: (record) => (request.strays === 'restore-missing' ? holdsOfSlotsOf(record, [id]) : []),
    discardsStrays: request.strays === 'delete',
    assertAllowed: (record) => assertMayDrop(record, id, request, { liveness: cluster.livenessOf(id), keys }),
    settle: (after) => withoutDroppedNode(after, id, cluster.ports.runtime.now()),
  });
  return stillSealed(cluster.record, [{ id }]).map(staysSealedCheck);
}
