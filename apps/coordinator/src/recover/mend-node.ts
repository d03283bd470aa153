import { SlotwiseError } from '@slotwise/protocol';
import { type Connection, ReplyError } from '../redis/connection.ts';
import { assertMonitored } from '../redis/sentinel.ts';
import { assertOurs, type MapHead } from '../redis/stored-map.ts';
import {
  dataUsersThrough,
  formerDataUsers,
  type ListedUser,
  listUsers,
  observerName,
  retireUsers,
  updateObserverRights,
} from '../redis/users.ts';
import { Worker } from '../redis/worker.ts';
import type { Checkup } from '../services/diagnosis/health.ts';
import type { Core } from '../publish/core.ts';
import { rearm } from '../publish/fence.ts';
import { assertUpToDate, nodeOf } from '../publish/publisher.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import type { Deed } from './context.ts';
import { noteMapHead, noteUsers } from './outdated.ts';
import { mendPasswords } from './passwords.ts';
import { assertNoUnknownKeys, holdUnknownKeys } from './unknown-data.ts';

/** Brings a node back in line with the map, and rejects if it cannot serve. It never waits for the data lock. */
export function mendNode(
  core: Core,
  name: string,
  { node: asked, admin, info, head, users }: Checkup,
): Promise<Deed | undefined> {
  const { publisher, locks } = core;
  return locks.server(name, asked.id, async () => {
    noteMapHead(core, name, asked.id, head);
    noteUsers(core, name, asked.id, users);
    const cluster = publisher.cluster(name);
    const node = nodeOf(cluster, asked.id);
    const runId = info.run_id!;
    // A fence or a failover overtook the check, which may therefore have missed the present user.
    if (node.user !== asked.user || node.url !== asked.url) return;
    // Its users may be those of a later map, and its clients well served.
    if (cluster.outdated && runId === node.runId) return;
    assertUpToDate(cluster);
    assertOurs(node.id, head, cluster);
    if (runId !== node.runId) assertNoOtherNode(core, cluster, node.id, runId, head);

    if (info.role !== 'master') {
      // Open connections would go on reading whatever it replicates.
      await retire(core, name, node.id, admin, dataUsersThrough);
      throw new SlotwiseError(
        'node-unsupported',
        `Node ${node.id} has become a replica of ${info.master_host}:${info.master_port}.`,
      );
    }
    const enabled = (user: string) => users.some((listed) => listed.name === user && listed.enabled);
    if (runId !== node.runId) {
      // CONFIG REWRITE may have saved users that were retired since.
      await retire(core, name, node.id, admin, dataUsersThrough);
      // A former primary starts as a primary, until the Sentinels notice it.
      await assertMonitored(core.admins, node, runId);
      const known = head?.clusterId === cluster.id;
      if (cluster.purpose === 'cache') {
        if (!known) await assertNoUnknownKeys(cluster, admin, users);
        await empty(core, cluster, node, runId);
      } else if (!known) await holdUnknownKeys(core, name, admin);
    } else if (enabled(node.user) && enabled(observerName(cluster.id))) {
      await tidy(core, cluster, node, admin, head, users);
      return;
    }
    await rearm(core, name, node.id, runId);
    const cause =
      runId === node.runId ? 'lost its users' : cluster.purpose === 'cache' ? 'came back, was emptied' : 'restarted';
    return { action: 'rearmNode', detail: `Node ${node.id} ${cause} and was armed again.` };
  });
}

async function tidy(
  core: Core,
  cluster: Cluster,
  node: ClusterNode,
  admin: Connection,
  head: MapHead | undefined,
  users: ListedUser[],
): Promise<void> {
  const { id, name, version } = cluster;
  // The map goes first, so that a client refused by a retired user finds it.
  if (head?.clusterId !== id || head.version < version) await core.publisher.deliver(name, [node]);
  if (formerDataUsers(users, id, node.user).some(({ active }) => active)) {
    await retire(core, name, node.id, admin, formerDataUsers);
  }
  await updateObserverRights(admin, id);
  await mendPasswords(core, cluster, node, users);
}

function retire(core: Core, name: string, nodeId: string, admin: Connection, pick: typeof formerDataUsers) {
  return core.locks.users(name, nodeId, async () => {
    const users = await listUsers(admin);
    const cluster = core.publisher.cluster(name);
    await retireUsers(admin, pick(users, cluster.id, nodeOf(cluster, nodeId).user));
  });
}

/** Servers can come back at one another's addresses. Taken for this node, another would have all its keys purged. */
export function assertNoOtherNode(core: Core, cluster: Cluster, id: string, runId: string, head?: MapHead): void {
  const running = core.publisher
    .clusters()
    .flatMap(({ nodes, name }) =>
      nodes.filter((node) => node.runId === runId && (node.id !== id || name !== cluster.name)),
    );
  const other = running[0]?.id ?? (head?.released || head?.storedOn === id ? undefined : head?.storedOn);
  if (other === undefined) return;
  throw new SlotwiseError(
    'node-duplicate',
    `The address of node ${id} leads to the server, or the data, of node ${other}. Give each node its own address. If that server holds only a stale copy, empty it.`,
  );
}

/**
 * A snapshot brings back values that have since changed. No data lock is needed: nobody opens a worker on a server that
 * the map does not name, and a flush that arrives late costs a cache only misses.
 */
export async function empty({ admins }: Core, cluster: Cluster, node: ClusterNode, runId: string): Promise<void> {
  const worker = await Worker.open(() => admins.get(node), cluster.id);
  try {
    if ((await worker.connection.info('server')).run_id !== runId) {
      throw new SlotwiseError('node-unreachable', `Node ${node.id} restarted again while it was being emptied.`);
    }
    await worker.connection.call('FLUSHDB', 'ASYNC').catch((error) => {
      // Careful operators rename it away.
      if (error instanceof ReplyError) return worker.purge(() => true);
      throw error;
    });
  } finally {
    await worker.close();
  }
}
