import { SlotwiseError, type UpdateNode } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { addressChangeOf, changeAddress } from '../../decide/change-address.ts';
import { withLossAccepted } from '../../decide/data-loss.ts';
import { assertUpToDate, nodeOf } from '../../model/cluster.ts';
import { placedNodeOf } from '../../model/layout.ts';
import type { Cluster } from '../../model/records.ts';
import { confirmPrimary } from '../../model/sentinels.ts';
import type { Admins } from '../../redis/admins.ts';
import { inspect } from '../../redis/inspect.ts';
import { assertWellFormed, type Newcomers } from '../../redis/newcomers.ts';
import { setReplicas } from './set-replicas.ts';

/** Changes how a node is reached, once the new way is seen to work. */
export async function updateNode(
  cluster: ClusterController,
  { admins, newcomers }: { admins: Admins; newcomers: Newcomers },
  id: string,
  request: UpdateNode,
): Promise<Cluster> {
  const { servers, runtime } = cluster.ports;
  assertUpToDate(cluster.record);
  const { replicas, ...rest } = request;
  if (replicas !== undefined) {
    const sentinel =
      request.sentinel === undefined ? nodeOf(cluster.record, id).sentinel : (request.sentinel ?? undefined);
    assertWellFormed([{ ...placedNodeOf(nodeOf(cluster.record, id)), sentinel, replicas: replicas ?? [] }]);
    // A primary that is down must not keep an operator from taking a replica off.
    if (Object.values(rest).some((value) => value !== undefined)) {
      if (!replicas?.length) await setReplicas(cluster, newcomers, id, []);
      await updateNode(cluster, { admins, newcomers }, id, rest);
    }
    await setReplicas(cluster, newcomers, id, replicas ?? []);
    return cluster.record;
  }
  const before = nodeOf(cluster.record, id);
  const change = addressChangeOf(before, request);
  assertWellFormed([{ ...change, replicas: change.sentinel && before.replicas }]);
  const server = await inspect(await admins.get(change), () => cluster.record);
  await confirmPrimary(servers, change, server.runId);
  const { version } = cluster.record;
  await cluster.commit((latest) => {
    if (nodeOf(latest, id).primary.url !== before.primary.url)
      throw new SlotwiseError('illegal-transition', `Node ${id} has just been given another address. Try again.`);
    return changeAddress(latest, change, server, request, cluster.ownerOf, runtime.now());
  });
  // A fence makes the clients that cannot hear the coordinator leave the former address too.
  if (cluster.record.version > version && nodeOf(cluster.record, id).primary.runId === server.runId) {
    await cluster.fence(id, (latest) => ({ cluster: latest, reason: `Node ${id} has a new user` }));
  }
  await cluster.reconcile([id]);
  if (request.acceptDataOf === id) await cluster.update((latest) => withLossAccepted(latest, id));
  return cluster.record;
}
