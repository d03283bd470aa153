import type { ReplicaInput } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { replicaAt, withReplicaList } from '../../decide/replica-list.ts';
import { primaryAddress } from '../../model/address.ts';
import { assertUpToDate, nodeOf } from '../../model/cluster.ts';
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
  const before = nodeOf(cluster.record, id);
  // The API shows addresses without credentials, so one that is given back that way keeps the credentials that it has.
  const isBare = (input: ReplicaInput) => !input.url.includes('@') && input.passwordFrom === undefined;
  const completed = inputs.map((input) => {
    const { url, passwordFrom } = (isBare(input) && replicaAt(before, input)) || input;
    return { url, passwordFrom, advertise: input.advertise };
  });
  const isChanged = (input: ReplicaInput) =>
    replicaAt(before, input)?.url !== input.url || replicaAt(before, input)?.passwordFrom !== input.passwordFrom;
  await newcomers.inspectReplicas(primaryAddress(before), completed.filter(isChanged), cluster.record);

  await cluster.update((latest) =>
    withReplicaList(latest, id, completed, {
      isPrimaryUp: cluster.loopOf(id).liveness.passing,
      isUp: (replica) => cluster.replicaLoopOf(id, replica).liveness.passing,
      now: cluster.ports.runtime.now(),
    }),
  );
}
