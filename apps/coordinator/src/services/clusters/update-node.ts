import { type Check, SlotwiseError, type UpdateNode } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { assertAccepted } from '../../decide/accepted-checks.ts';
import { addressChangeOf, changeAddress } from '../../decide/change-address.ts';
import { withLossAccepted } from '../../decide/data-loss.ts';
import { replicaAt } from '../../decide/replica-list.ts';
import { replicaConcerns } from '../../decide/replica-settings.ts';
import { serverConcerns } from '../../decide/server-settings.ts';
import { assertUpToDate, nodeOf } from '../../model/cluster.ts';
import { placedNodeOf } from '../../model/layout.ts';
import type { Replica } from '../../model/replicas.ts';
import { confirmPrimary } from '../../model/sentinels.ts';
import type { ServerAddress } from '../../model/servers.ts';
import { checkOf } from '../../movers/checks/replicas.ts';
import type { Admins } from '../../redis/admins.ts';
import { inspect } from '../../redis/inspect.ts';
import { assertWellFormed } from '../../redis/newcomers.ts';
import { readServerSettings } from '../../redis/server-settings.ts';
import { type Inspectors, setReplicas } from './set-replicas.ts';

/** Changes how a node is reached, once the new way is seen to work, and then its replicas. Gives the warnings. */
export async function updateNode(
  cluster: ClusterController,
  inspectors: Inspectors,
  id: string,
  request: UpdateNode,
): Promise<Check[]> {
  assertUpToDate(cluster.record);
  const { replicas, accept, ...rest } = request;
  if (replicas === undefined) return updateAddress(cluster, inspectors.admins, id, request);
  const before = nodeOf(cluster.record, id);
  const sentinel = request.sentinel === undefined ? before.sentinel : (request.sentinel ?? undefined);
  assertWellFormed([{ ...placedNodeOf(before), sentinel, replicas: replicas ?? [] }]);
  const setList = () => setReplicas(cluster, inspectors, id, replicas ?? [], accept);
  const setAddress = () => updateAddress(cluster, inspectors.admins, id, request);
  // A primary that is down must not keep an operator from taking a replica off.
  if (Object.values(rest).every((value) => value === undefined)) return setList();
  const [first, second] = replicas?.length ? [setAddress, setList] : [setList, setAddress];
  return [...(await first()), ...(await second())];
}

async function updateAddress(cluster: ClusterController, admins: Admins, id: string, request: UpdateNode) {
  const { servers, runtime } = cluster.ports;
  const before = nodeOf(cluster.record, id);
  const change = addressChangeOf(before, request);
  assertWellFormed([{ ...change, replicas: change.sentinel && before.replicas }]);
  const server = await inspect(await admins.get(change), () => cluster.record);
  await confirmPrimary(servers, change, server.runId);
  const staying = (request.replicas ?? before.replicas ?? []).flatMap((each) => replicaAt(before, each) ?? []);
  const isOtherServer = request.url !== undefined && server.runId !== before.primary.runId;
  const found = isOtherServer && staying.length > 0 ? await checkNewPrimary(cluster, admins, change, staying) : [];
  const checks = assertAccepted(found, request.accept);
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
  return checks;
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
