import { parseSlots } from '@slotwise/placement';
import type { ClusterController } from '../controller/cluster-controller.ts';
import { nodeOf, withNode } from '../model/cluster.ts';
import type { Admins } from '../redis/admins.ts';
import { Worker } from '../redis/worker.ts';

/** Deletes a node's keys of slots that it neither owns nor holds, and gives their number. Run it as the cluster's task. */
export async function sweep(controller: ClusterController, admins: Admins, nodeId: string): Promise<number> {
  const { cluster, table, mapper } = controller.published;
  const held = new Set(cluster.holds.filter(({ node }) => node === nodeId).flatMap(({ slots }) => parseSlots(slots)));
  const login = await controller.createWorker(nodeId);
  const deleted = await Worker.use(admins, login, (worker) =>
    worker.purge((key) => {
      const slot = mapper.slotOf(key);
      return table[slot] !== nodeId && !held.has(slot);
    }),
  );
  // After a failover meanwhile, it is another server that needs sweeping.
  await controller.commit((latest) =>
    nodeOf(latest, nodeId).runId === login.runId
      ? { cluster: withNode(latest, nodeId, { needsSweep: undefined }) }
      : undefined,
  );
  return deleted;
}
