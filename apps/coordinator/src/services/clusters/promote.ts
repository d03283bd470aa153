import { type Promote, SlotwiseError } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { promoteOnOrder } from '../../decide/promotion.ts';
import { shownAddress } from '../../model/address.ts';
import { nodeOf } from '../../model/cluster.ts';
import type { Cluster } from '../../model/records.ts';

/** Ends a node's wait for a silent server. `to` is an address as people write it, with or without a scheme and credentials. */
export async function promoteServer(cluster: ClusterController, id: string, request: Promote): Promise<Cluster> {
  nodeOf(cluster.record, id);
  if (!request.acceptLoss) {
    throw new SlotwiseError(
      'confirmation-needed',
      `The writes that only other servers of node ${id} have are given up for good. To go on, give acceptLoss: true.`,
    );
  }
  const to = request.to === undefined ? undefined : shownAddress({ id, url: request.to });
  await cluster.commit((record) => {
    const loop = cluster.loopOf(id);
    return promoteOnOrder(record, id, to, { ...loop.failoverContext(), isPrimaryUp: loop.isUp });
  });
  await cluster.reconcile([id]);
  return cluster.record;
}
