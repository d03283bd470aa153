import type { Check, ReplicaInput } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { withAccepted } from '../../decide/accepted-checks.ts';
import { replicaAt, withCredentials } from '../../decide/replica-list.ts';
import { staysSealedCheck, stillSealedAmong } from '../../decide/seal/open-server.ts';
import { primaryAddress, replicaAddress } from '../../model/address.ts';
import { assertUpToDate, nodeOf } from '../../model/cluster.ts';
import { placedNodeOf } from '../../model/layout.ts';
import type { Cluster } from '../../model/records.ts';
import { checkReplicas } from '../../movers/checks/replicas.ts';
import type { Admins } from '../../redis/admins.ts';
import { assertWellFormed, type Newcomers } from '../../redis/newcomers.ts';

export interface Inspectors {
  admins: Admins;
  newcomers: Newcomers;
}

/** Throws unless these servers can be a node's replicas, and checks the settings of those that it does not have yet. */
export async function checkReplicaList(
  cluster: Cluster,
  { admins, newcomers }: Inspectors,
  id: string,
  inputs: ReplicaInput[],
): Promise<Check[]> {
  assertUpToDate(cluster);
  const node = nodeOf(cluster, id);
  if (inputs.length > 0) assertWellFormed([{ ...placedNodeOf(node), replicas: inputs }]);
  const replicas = inputs.map((input) => withCredentials(node, input));
  const isChanged = (input: ReplicaInput) =>
    replicaAt(node, input)?.url !== input.url || replicaAt(node, input)?.passwordFrom !== input.passwordFrom;
  await newcomers.inspectReplicas(primaryAddress(node), replicas.filter(isChanged), cluster);
  const added = replicas.filter((input) => !replicaAt(node, input));
  const removed = (node.replicas ?? []).filter((each) => !replicas.some((input) => replicaAt(node, input) === each));
  const sealed = stillSealedAmong(
    cluster,
    removed.map((each) => replicaAddress(node, each)),
  );
  return [
    ...(await checkReplicas(admins, cluster, [{ ...placedNodeOf(node), replicas: added }])),
    ...sealed.map(staysSealedCheck),
  ];
}

export async function previewReplicas(
  cluster: ClusterController,
  inspectors: Inspectors,
  id: string,
  { replicas, accept }: { replicas: ReplicaInput[]; accept?: string[] },
): Promise<{ checks: Check[] }> {
  return { checks: withAccepted(await checkReplicaList(cluster.record, inspectors, id, replicas), accept) };
}
