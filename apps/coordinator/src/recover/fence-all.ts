import { messageOf } from '@slotwise/protocol';
import { assertOurs, readMapHead } from '../redis/stored-map.ts';
import { createDataUser, deleteUsers, formerDataUsers, listUsers, retireUsers } from '../redis/users.ts';
import type { Core } from '../publish/core.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';

/**
 * `fence` for many nodes in one map. It is best effort, for changes that move no slot between living nodes: it makes a
 * client that cannot hear the coordinator learn the map at its next command. The health checks finish what fails here.
 */
export function fenceAll(
  core: Core,
  name: string,
  nodes: readonly ClusterNode[],
  reason: string,
  change: (cluster: Cluster) => Cluster,
): Promise<void> {
  const { publisher, admins, locks, log } = core;
  const complain = (node: ClusterNode) => (error: unknown) => {
    log.warn({ cluster: name, node: node.id }, `Node not fenced. ${messageOf(error)}`);
    return [];
  };
  const work = async () => {
    const next = change(publisher.cluster(name));
    const ids = new Set(nodes.map(({ id }) => id));
    const prepare = async (node: ClusterNode) => {
      const admin = await admins.get(node);
      assertOurs(node.id, await readMapHead(admin), {
        id: next.id,
        version: Math.max(next.version, publisher.cluster(name).version),
      });
      return [{ node, admin, user: await createDataUser(admin, next) }];
    };
    const preparing = next.nodes.filter(({ id }) => ids.has(id)).map((node) => prepare(node).catch(complain(node)));
    const prepared = (await Promise.all(preparing)).flat();
    const users = new Map(prepared.map(({ node, user }) => [node.id, user]));
    try {
      publisher.publish(name, reason, (cluster) => {
        const changed = change(cluster);
        return { ...changed, nodes: changed.nodes.map((node) => ({ ...node, user: users.get(node.id) ?? node.user })) };
      });
    } catch (error) {
      // It is tried again at each round, and on a full disk every try would leave one more on every node.
      await Promise.allSettled(prepared.map(({ admin, user }) => deleteUsers(admin, [{ name: user, active: true }])));
      throw error;
    }
    const finish = async ({ node, admin, user }: (typeof prepared)[number]) => {
      await publisher.deliver(name, [node]);
      await retireUsers(admin, formerDataUsers(await listUsers(admin), next.id, user));
    };
    await Promise.all(prepared.map((ready) => finish(ready).catch(complain(ready.node))));
  };
  // Always in one order, so that two of these never wait for each other.
  const ids = nodes.map(({ id }) => id).sort();
  return ids.reduce((inner, id) => () => locks.users(name, id, inner), work)();
}
