// The check on clients that bypass Slotwise, for a plan and for a change of the trusted users or the databases.
import { databasesOf } from '@slotwise/placement';
import type { Check } from '@slotwise/protocol';
import type { CheckPort } from '../../controller/task-ports.ts';
import { describeClients, outsideClients, sealObstacles } from '../../decide/seal/obstacles.ts';
import { replicaAddress, shownAddress } from '../../model/address.ts';
import { nodesById, placedNodeOf } from '../../model/layout.ts';
import type { Cluster, PlacedNode, StoredPlan } from '../../model/records.ts';
import { type SealSettings, sealState, type ServerUse } from '../../model/seal.ts';
import type { Replica } from '../../model/replicas.ts';
import type { Admins } from '../../redis/admins.ts';
import { readUse, readUseByOthers } from '../../redis/server-use.ts';
import { type Concern, checkEachNode } from './preflight-context.ts';

/** Whether running this plan leaves its cluster sealed. */
export const sealsCluster = (cluster: Cluster, plan: StoredPlan['view']): boolean =>
  plan.moves.length > 0 || sealState(cluster) !== 'open';

/** Whom a seal with these settings would cut off from a node's primary, and from its managed replicas that answer. */
async function whoIsCutOff(
  controller: CheckPort,
  admins: Admins,
  settings: SealSettings,
  id: string,
  primary: ServerUse,
): Promise<Concern[]> {
  const replicas = controller.record.nodes.find((node) => node.id === id)?.replicas ?? [];
  const onReplica = async (replica: Replica) => {
    const server = replicaAddress({ id }, replica);
    const earlier = controller.earlierUseOfReplica(id, replica);
    const use =
      earlier &&
      (await admins
        .get(server)
        .then(readUse)
        .catch(() => undefined));
    if (!use) return [];
    // Its other databases are the primary's, and its link to the primary signs in there.
    const clients = use.clients.filter(({ activity }) => activity !== 'replica');
    const place = `${id}'s replica ${shownAddress(server)}`;
    return sealObstacles(settings, place, { ...use, clients, keyspace: [] }, earlier);
  };
  const obstacles = [
    ...sealObstacles(settings, id, primary, controller.earlierUseOf(id)),
    ...(await Promise.all(replicas.map(onReplica))).flat(),
  ];
  return obstacles.map(({ kind, message }) => ({ verdict: kind === 'doubt' ? 'warn' : 'fail', node: id, message }));
}

/** A node that does not answer has no clients to ask, and is sealed when it is back. */
const onNodesThatAnswer = async (ids: string[], look: (id: string) => Promise<Concern[]>) =>
  (await checkEachNode(ids, look)).filter(({ name }) => name !== 'reachability');

/** Fails for whoever the plan's seal would cut off, and warns of trusted users whose keys are about to move. */
export async function checkOutsideClients(
  controller: CheckPort,
  admins: Admins,
  { view, to }: Omit<StoredPlan, 'from'>,
): Promise<Concern[]> {
  const cluster = controller.record;
  if (!sealsCluster(cluster, view)) return [];
  const sealed = new Set(sealState(cluster) === 'sealed' ? cluster.nodes.map(({ id }) => id) : []);
  const sources = new Set(view.moves.map(({ from }) => from));
  const nodes = nodesById(cluster, to);
  const asked = [...nodes.keys()].filter((id) => !sealed.has(id) || sources.has(id));
  return onNodesThatAnswer(asked, async (node) => {
    const server = await readUseByOthers(admins, nodes.get(node)!);
    const concerns = sealed.has(node) ? [] : await whoIsCutOff(controller, admins, cluster, node, server);
    const trusted = outsideClients(cluster, server.clients).filter(({ user }) => cluster.trustedUsers?.includes(user));
    if (trusted.length === 0 || !sources.has(node)) return concerns;
    const message = `Trusted users use node ${node} without Slotwise, and will not follow the keys that move: ${describeClients(trusted)}.`;
    return [...concerns, { verdict: 'warn', node, message }];
  });
}

/** Fails for whoever would be cut off if a sealed cluster had these settings. */
export async function checkSealSettings(
  controller: CheckPort,
  admins: Admins,
  settings: SealSettings,
): Promise<Check[]> {
  const cluster = controller.record;
  const takesTrust = cluster.trustedUsers?.some((user) => !settings.trustedUsers?.includes(user));
  const listed = databasesOf(cluster.keyMapping);
  const listsMore = databasesOf(settings.keyMapping).some((db) => !listed.includes(db));
  if (!(takesTrust || listsMore) || sealState(cluster) !== 'sealed') return [];
  const nodes = new Map<string, PlacedNode>(controller.liveNodes().map((node) => [node.id, placedNodeOf(node)]));
  const concerns = await onNodesThatAnswer([...nodes.keys()], async (id) =>
    whoIsCutOff(controller, admins, settings, id, await readUseByOthers(admins, nodes.get(id)!)),
  );
  return concerns.map((concern) => ({ name: 'outside-clients', ...concern }));
}
