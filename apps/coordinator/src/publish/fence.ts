import { setTimeout as sleep } from 'node:timers/promises';
import { SlotwiseError } from '@slotwise/protocol';
import type { Connection } from '../redis/connection.ts';
import { assertOurs, readMapHead } from '../redis/stored-map.ts';
import {
  createDataUser,
  createObserver,
  deleteUnusedUsers,
  deleteUsers,
  formerDataUsers,
  listUsers,
  observerName,
  retireUsers,
  USER_PREFIX,
} from '../redis/users.ts';
import type { Cluster, ClusterNode, PlacedNode } from '../model/records.ts';
import type { Core } from './core.ts';
import { nodeOf, withNode } from './publisher.ts';

/** How long a node that leaves waits for its clients to hang up. */
const HANG_UP_MS = { each: 25, inAll: 250 };

/** Gives a server that passed `inspect` this cluster's users, in place of any that an earlier cluster left. */
export async function arm(admin: Connection, cluster: Cluster, node: PlacedNode, runId: string): Promise<ClusterNode> {
  const ours = USER_PREFIX + cluster.id;
  await deleteUsers(
    admin,
    (await listUsers(admin)).filter(({ name }) => !name.startsWith(ours)),
  );
  await createObserver(admin, cluster);
  return { ...node, user: await createDataUser(admin, cluster), runId };
}

/**
 * The fence. Gives a node a new data user, publishes a map that names it and holds `change`, then retires the node's
 * other data users. Once it returns, whoever can reach the node's data has seen that map. The order matters: a
 * refused client must be able to find the new map, and the user in it must already work.
 */
export function fence(
  { publisher, admins, locks }: Core,
  name: string,
  nodeId: string,
  reason: string,
  change: (cluster: Cluster) => Cluster,
): Promise<void> {
  return locks.users(name, nodeId, async () => {
    const before = publisher.cluster(name);
    const node = nodeOf(before, nodeId);
    const admin = await admins.get(node);
    assertOurs(nodeId, await readMapHead(admin), publisher.cluster(name));
    const [user, users] = await Promise.all([createDataUser(admin, before), listUsers(admin)]);
    try {
      publisher.publish(name, reason, (cluster) => change(withNode(cluster, nodeId, { user })));
    } catch (error) {
      // On a full disk every retry would leave another.
      await deleteUsers(admin, [{ name: user, active: true }]).catch(() => {});
      throw error;
    }
    await publisher.deliver(name, [node]);
    await retireUsers(admin, formerDataUsers(users, before.id, user));
  });
}

/** Lets clients use a node again that restarted, was promoted or lost its users. `runId` is the one it has now. */
export async function rearm(core: Core, name: string, nodeId: string, runId: string): Promise<void> {
  const cluster = core.publisher.cluster(name);
  const node = nodeOf(cluster, nodeId);
  const admin = await core.admins.get(node);
  assertOurs(nodeId, await readMapHead(admin), core.publisher.cluster(name));
  if ((await admin.info('server')).run_id !== runId) {
    throw new SlotwiseError('node-unreachable', `Node ${nodeId} restarted again while it was being armed.`);
  }
  await createObserver(admin, cluster);
  // A snapshot or a replica may bring back keys that have since moved away.
  const needsSweep = node.needsSweep || node.runId !== runId;
  await fence(core, name, nodeId, `Node ${nodeId} armed again`, (next) =>
    withNode(next, nodeId, { runId, needsSweep }),
  );
}

/**
 * Lets go of a node that the current map no longer lists. It keeps that map and the observer, so a client that is
 * cut off from the coordinator can still learn there where its slots went. A user that a slow client is still
 * connected as stays too, retired, so that the client is refused and not hung up on.
 */
export async function release({ publisher, admins }: Core, name: string, node: ClusterNode): Promise<void> {
  const { id } = publisher.cluster(name);
  const admin = await admins.get(node);
  assertOurs(node.id, await readMapHead(admin), publisher.cluster(name));
  await publisher.deliver(name, [node]);
  const others = async () => (await listUsers(admin)).filter((user) => user.name !== observerName(id));
  await retireUsers(admin, await others());
  for (let waited = 0; waited <= HANG_UP_MS.inAll; waited += HANG_UP_MS.each) {
    await deleteUnusedUsers(admin, await others());
    if ((await others()).length === 0) return;
    await sleep(HANG_UP_MS.each);
  }
}
