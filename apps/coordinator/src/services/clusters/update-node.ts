import { type Check, SlotwiseError, type UpdateNode } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { assertAccepted } from '../../decide/accepted-checks.ts';
import { addressChangeOf, changeAddress } from '../../decide/change-address.ts';
import { changeWithReplicaList, replicaAt, withCredentials } from '../../decide/replica-list.ts';
import { replicaConcerns } from '../../decide/replica-settings.ts';
import { serverConcerns } from '../../decide/server-settings.ts';
import { shownAddress } from '../../model/address.ts';
import type { Change } from '../../model/change.ts';
import { assertUpToDate, nodeOf } from '../../model/cluster.ts';
import type { Cluster } from '../../model/records.ts';
import type { Replica } from '../../model/replicas.ts';
import { confirmPrimary } from '../../model/sentinels.ts';
import type { ServerAddress } from '../../model/servers.ts';
import { checkOf } from '../../movers/checks/replicas.ts';
import type { Admins } from '../../redis/admins.ts';
import { inspect } from '../../redis/inspect.ts';
import { assertWellFormed } from '../../redis/newcomers.ts';
import { readServerSettings } from '../../redis/server-settings.ts';
import { checkReplicaList, type Inspectors } from './set-replicas.ts';

/**
 * Changes how a node is reached, once the new way is seen to work, and its list of replicas, all or nothing. A replica that
 * is taken off is cut off from the primary, and otherwise left as it is. Gives the warnings.
 */
export async function updateNode(
  cluster: ClusterController,
  inspectors: Inspectors,
  id: string,
  request: UpdateNode,
): Promise<Check[]> {
  assertUpToDate(cluster.record);
  const { replicas: given, accept, ...rest } = request;
  const before = nodeOf(cluster.record, id);
  const replicas = given === undefined ? undefined : (given ?? []).map((input) => withCredentials(before, input));
  const change = addressChangeOf(before, request);
  assertWellFormed([{ ...change, replicas: replicas ?? (change.sentinel && before.replicas) }]);
  // A primary that is down must not keep an operator from taking a replica off.
  const isOnlyList = replicas && Object.values(rest).every((value) => value === undefined);
  const address = isOnlyList ? undefined : await checkAddress(cluster, inspectors.admins, change, request);
  const readdress = (latest: Cluster): Change => address?.transition(latest) ?? { cluster: latest };
  const ofReplicas = replicas
    ? await checkReplicaList(readdress(cluster.record).cluster, inspectors, id, replicas)
    : [];
  const checks = assertAccepted([...(address?.checks ?? []), ...ofReplicas], accept);

  const { version } = cluster.record;
  await cluster.commit((latest) =>
    replicas
      ? changeWithReplicaList(latest, id, replicas, readdress, {
          isPrimaryUp: cluster.loopOf(id).liveness.passing,
          isUp: (replica) => cluster.replicaLoopOf(id, replica).liveness.passing,
          now: cluster.ports.runtime.now(),
        })
      : readdress(latest),
  );
  if (!address) return checks;
  // A fence makes the clients that cannot hear the coordinator leave the former address too.
  if (cluster.record.version > version && nodeOf(cluster.record, id).primary.runId === address.runId) {
    await cluster.fence(id, (latest) => ({ cluster: latest, reason: `Node ${id} has a new user` }));
  }
  await cluster.reconcile([id]);
  return checks;
}

/** Looks at the server that the request leads to, and gives the transition that makes it the node's. */
async function checkAddress(
  cluster: ClusterController,
  admins: Admins,
  change: ReturnType<typeof addressChangeOf>,
  request: UpdateNode,
) {
  const { servers, runtime } = cluster.ports;
  const { id } = change;
  const before = nodeOf(cluster.record, id);
  const server = await inspect(await admins.get(change), () => cluster.record);
  await confirmPrimary(servers, change, server.runId);
  const isSamePlace = shownAddress(change) === shownAddress(before.primary);
  // A loss that the node's check has yet to notice would be reported after it was accepted.
  if (request.acceptDataOf === id && isSamePlace) await cluster.reconcile([id]);
  const staying = (request.replicas ?? before.replicas ?? []).flatMap((each) => replicaAt(before, each) ?? []);
  const isOtherServer = request.url !== undefined && server.runId !== before.primary.runId;
  const checks = isOtherServer && staying.length > 0 ? await checkNewPrimary(cluster, admins, change, staying) : [];
  const transition = (latest: Cluster) => {
    if (nodeOf(latest, id).primary.url !== before.primary.url)
      throw new SlotwiseError('illegal-transition', `Node ${id} has just been given another address. Try again.`);
    return changeAddress(latest, change, server, request, cluster.ownerOf, runtime.now());
  };
  return { runId: server.runId, checks, transition };
}

/** Checks a server that is to be a node's primary, and compares those of the node's replicas that answer with it. */
async function checkNewPrimary(
  cluster: ClusterController,
  admins: Admins,
  server: ServerAddress,
  replicas: Replica[],
): Promise<Check[]> {
  const { id } = server;
  const { purpose } = cluster.record;
  const primary = await readServerSettings(admins, server);
  const compare = (replica: Replica) =>
    readServerSettings(admins, { ...replica, id }).then(
      (settings) => replicaConcerns(purpose, settings, primary),
      () => [],
    );
  const answering = replicas.filter((replica) => cluster.replicaLoopOf(id, replica).liveness.passing);
  const concerns = [...serverConcerns(purpose, primary), ...(await Promise.all(answering.map(compare))).flat()];
  return concerns.map((concern) => checkOf(id, concern));
}
