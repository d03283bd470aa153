import type { ReplicaInput } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { primaryAddress, replicaAddress, shownAddress } from '../../model/address.ts';
import { assertUpToDate, leavingReplicas, nodeOf, withNode, withTombstones } from '../../model/cluster.ts';
import type { ClusterNode } from '../../model/records.ts';
import { notInSync } from '../../model/replicas.ts';
import type { Newcomers } from '../../redis/newcomers.ts';

/**
 * Replaces a node's list of replicas. One that is taken off is cut off from the primary, and otherwise left as it is.
 */
export async function setReplicas(
  cluster: ClusterController,
  newcomers: Newcomers,
  id: string,
  inputs: ReplicaInput[],
): Promise<void> {
  assertUpToDate(cluster.record);
  const addressOf = (replica: ReplicaInput) => shownAddress(replicaAddress({ id }, replica));
  const presentAs = (node: ClusterNode, input: ReplicaInput) =>
    node.replicas?.find((replica) => addressOf(replica) === addressOf(input));
  const before = nodeOf(cluster.record, id);
  // The API shows addresses without credentials, so one that is given back that way keeps the credentials that it has.
  const isBare = (input: ReplicaInput) => !input.url.includes('@') && input.passwordFrom === undefined;
  const completed = inputs.map((input) => {
    const { url, passwordFrom } = (isBare(input) && presentAs(before, input)) || input;
    return { url, passwordFrom, advertise: input.advertise };
  });
  const isChanged = (input: ReplicaInput) =>
    presentAs(before, input)?.url !== input.url || presentAs(before, input)?.passwordFrom !== input.passwordFrom;
  await newcomers.inspectReplicas(primaryAddress(before), completed.filter(isChanged), cluster.record);

  await cluster.update((latest) => {
    const node = nodeOf(latest, id);
    const replicas = completed.map((input) => ({ ...presentAs(node, input), ...input }));
    const unlinked = (node.replicas ?? []).filter(({ link }) => link && !replicas.some((kept) => kept.link === link));
    // The removed replica may have had writes that the others lack, so they must sync again. If the primary is down
    // they cannot, and the operator has chosen to go on without those writes.
    const mustResync = unlinked.length > 0 && cluster.livenessOf(id)!.passing;
    const kept = mustResync ? replicas.map(notInSync) : replicas;
    // A removed replica that is down gets no tombstone, or the coordinator would keep calling it for days.
    const reachable = unlinked.filter((replica) => cluster.replicaLoopOf(id, replica).liveness.passing);
    const changed = withNode(latest, id, { replicas: kept.length > 0 ? kept : undefined });
    return withTombstones(changed, leavingReplicas(node, reachable), cluster.ports.runtime.now());
  });
}
