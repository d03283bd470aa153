// The controller's part in the seal. It stores what the servers' users may do now, and the node loops then seal them.
import { sealObstacles } from '../decide/seal/obstacles.ts';
import { needsOperatorToSave } from '../decide/saves.ts';
import { decideUnseal, serversToOpen } from '../decide/seal/open-server.ts';
import { decideSeal, withSealedServers } from '../decide/seal/seal-server.ts';
import { primaryAddress } from '../model/address.ts';
import type { Cluster } from '../model/records.ts';
import { resultWithin } from '../model/runtime.ts';
import { sealState } from '../model/seal.ts';
import { type ServerAddress, SIGN_OUT } from '../model/servers.ts';
import type { ClusterController } from './cluster-controller.ts';
import { onEachServer } from './each-server.ts';
import type { Ports } from './ports.ts';

const UNSEAL_TIMEOUT_MS = 5000;

/** Stores the users' present rights on all these nodes in one commit. Their loops would make one commit for each node. */
async function markSealed(cluster: ClusterController, ids: readonly string[], detail: string): Promise<void> {
  const readings = await onEachServer(ids, (id) => cluster.loopOf(id).readUnchanged());
  await cluster.commit((record) => {
    if (sealState(record) === 'sealed') return undefined;
    const servers = readings.map(({ node, seen }) => decideSeal(record, primaryAddress(node), seen.acl).server);
    return { cluster: withSealedServers(record, servers), audit: { action: 'sealCluster', detail } };
  });
}

/** Seals the cluster, whoever uses it, and resolves once these nodes are sealed. The others follow at their next check. */
export async function sealNodes(cluster: ClusterController, ids: readonly string[]): Promise<void> {
  if (sealState(cluster.record) !== 'sealed') await markSealed(cluster, ids, 'The nodes were sealed for a migration.');
  await cluster.reconcile(ids);
  const open = ids.find((id) => !cluster.loopOf(id).memory.isSealed);
  if (open) throw new Error(`Node ${open} could not be sealed. ${cluster.livenessOf(open)?.error ?? ''}`.trim());
}

/** Seals a cluster whose seal is due, unless that would cut someone off. A node that is down has no clients to ask. */
export async function sealIfClear(cluster: ClusterController): Promise<void> {
  const nodes = cluster.liveNodes().map(primaryAddress);
  const obstaclesOf = async (node: ServerAddress) => {
    const use = await (await cluster.ports.servers.connect(node)).readUse();
    return sealObstacles(cluster.record, node.id, use, cluster.earlierUseOf(node.id));
  };
  const obstacles = (await onEachServer(nodes, obstaclesOf)).flat();
  if (nodes.length === 0 || obstacles.some(({ kind }) => kind !== 'doubt')) return;
  const ids = nodes.map(({ id }) => id);
  await markSealed(cluster, ids, 'No outside client was using the nodes, so they were sealed.');
  await cluster.reconcile(ids);
}

/**
 * Gives the users of a deleted cluster's servers their rights back. Gives the servers where that `failed`, and the
 * addresses of those whose files may still hold our changes.
 */
export async function unsealServers(
  { servers, runtime }: Ports,
  cluster: Cluster,
): Promise<{ failed: ServerAddress[]; unsaved: string[] }> {
  const unseal = async (server: ServerAddress) => {
    const session = await servers.connect(server);
    const seen = await session.observe();
    const changes = decideUnseal(cluster, server, seen);
    await session.apply([changes ? { type: 'unseal', changes } : SIGN_OUT]);
    return changes && needsOperatorToSave(seen.acl) ? [seen.acl.address] : [];
  };
  const all = serversToOpen(cluster);
  const results = await Promise.all(all.map((server) => resultWithin(runtime, UNSEAL_TIMEOUT_MS, unseal(server))));
  return { failed: all.filter((_, index) => !results[index]), unsaved: results.flatMap((each) => each ?? []) };
}
