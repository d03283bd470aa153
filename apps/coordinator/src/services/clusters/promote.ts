import { type Promote, SlotwiseError } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { promoteOnOrder } from '../../decide/promotion.ts';
import { shownAddress } from '../../model/address.ts';
import { nodeOf } from '../../model/cluster.ts';
import type { Cluster } from '../../model/records.ts';
import { resultWithin } from '../../model/runtime.ts';

const ANSWER_WITHIN_MS = 1000;

/** Ends a node's wait for a silent server. `to` is an address as people write it, with or without a scheme and credentials. */
export async function promoteServer(cluster: ClusterController, id: string, request: Promote): Promise<Cluster> {
  const { replicas = [] } = nodeOf(cluster.record, id);
  if (!request.acceptLoss) {
    throw new SlotwiseError(
      'confirmation-needed',
      `The writes that only other servers of node ${id} have are given up for good. To go on, {needs}.`,
      { needs: { field: 'acceptLoss', value: 'true' } },
    );
  }
  const to = request.to === undefined ? undefined : shownAddress({ id, url: request.to });
  // The replicas are compared as they are now, and not as they were at their last checks.
  const answering = replicas.map((replica) => cluster.replicaLoopOf(id, replica)).filter(({ state }) => state.seen);
  await resultWithin(cluster.ports.runtime, ANSWER_WITHIN_MS, Promise.all(answering.map((loop) => loop.wake())));
  await cluster.commit((record) => {
    const loop = cluster.loopOf(id);
    return promoteOnOrder(record, id, to, { ...loop.failoverContext(), isPrimaryUp: loop.hasWorkingPrimary });
  });
  await cluster.reconcile([id]);
  return cluster.record;
}
