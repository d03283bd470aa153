import { type CatchUp, messageOf, type NodeInput } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import {
  catchUp,
  decideRecovery,
  type NodeReport,
  nodesToAsk,
  recovered,
  replaceLostPassword,
} from '../../decide/catch-up.ts';
import { holdOfAllStrays, holdsAfterScan } from '../../decide/held-keys.ts';
import { Published } from '../../model/published.ts';
import type { Cluster, ClusterNode, Hold } from '../../model/records.ts';
import { countHeldKeys } from '../../movers/strays/find.ts';
import type { Admins } from '../../redis/admins.ts';
import type { Connection } from '../../redis/connection.ts';
import { assertWellFormed } from '../../redis/newcomers.ts';
import { askSentinels } from '../../redis/sentinel.ts';
import { readMap } from '../../redis/stored-map.ts';
import { listUsers } from '../../redis/users.ts';

async function readNode(
  admins: Admins,
  cluster: Cluster,
  node: NodeInput,
): Promise<NodeReport & { admin?: Connection }> {
  let located: NodeReport = { node };
  try {
    if (node.sentinel) {
      const { url, epoch } = await askSentinels(admins, node, node.sentinel);
      located = { node: { ...node, url }, sentinelEpoch: epoch };
    }
    const admin = await admins.get(located.node);
    return { ...located, admin, map: await readMap(admin, cluster.id) };
  } catch (error) {
    return { ...located, error: messageOf(error) };
  }
}

/** The record of past moves is lost, so every key on the wrong node is held until an operator decides about it. */
async function holdsOf(published: Published, node: ClusterNode, admin: Connection | undefined): Promise<Hold[]> {
  const reason = 'These keys were here when the coordinator caught up with its nodes.';
  return admin
    ? holdsAfterScan([], node.id, await countHeldKeys(published, admin), reason)
    : holdOfAllStrays(published.cluster, node, reason);
}

/** Implements `slotwise catch-up`. `clientsVersion` is the newest version of the map that an SDK reports. */
export async function recoverOutdated(
  controller: ClusterController,
  admins: Admins,
  request: CatchUp,
  clientsVersion: number,
): Promise<Cluster> {
  const { runtime } = controller.ports;
  const given = request.nodes ?? [];
  assertWellFormed(given);
  if (!controller.record.outdated) return controller.record;

  const task = async () => {
    const cluster = controller.record;
    if (!cluster.outdated) return cluster;
    const reports = await Promise.all(nodesToAsk(cluster, given).map((node) => readNode(admins, cluster, node)));
    const recovery = decideRecovery(cluster, request, reports, clientsVersion);
    const { map, nodes } = recovery;
    const connections = nodes.map(({ id }) => reports.find(({ node }) => node.id === id)!.admin);

    let passwords = {};
    if (map.passwordVersion !== cluster.passwordVersion) {
      const users = await Promise.all(connections.flatMap((admin) => (admin ? listUsers(admin) : [])));
      passwords = replaceLostPassword(cluster, map, users.flat(), runtime.randomHex(24), runtime.now());
    }
    const published = new Published(recovered(cluster, recovery));
    const scanned = cluster.purpose === 'store' ? nodes : [];
    const holds = await Promise.all(scanned.map((node, index) => holdsOf(published, node, connections[index])));
    await controller.commit(catchUp(recovery, { ...passwords, holds: holds.flat() }));
    await controller.reconcile(nodes.map(({ id }) => id));
    await controller.fenceLiveNodes((latest) => ({ cluster: latest, reason: 'New users after catching up' }));
    return controller.record;
  };
  return controller.tasks.run(task, { preempt: "The coordinator's database was out of date." });
}
