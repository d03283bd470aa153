// The fence: a node gets a new data user, a map names it, and the node's loop then retires the former ones. From then
// on, whoever can reach the node's data has seen that map. The order matters: a refused client must be able to find
// the new map, and the user in it must already work.
import { messageOf, SlotwiseError } from '@slotwise/protocol';
import pMap from 'p-map';
import { createUsers } from '../decide/users.ts';
import type { Transition } from '../model/change.ts';
import { isSamePrimary } from '../model/cluster.ts';
import { isPlanted } from '../model/planted-bugs.ts';
import type { Cluster } from '../model/records.ts';
import { SERVERS_AT_ONCE } from '../model/servers.ts';
import { nextDataUserName, observerName } from '../model/user-names.ts';
import type { ClusterController } from './cluster-controller.ts';
import type { NodeLoop, NodeReading } from './node-loop.ts';

const MOST_TRIES = 5;

interface Target {
  loop: NodeLoop;
  reading: NodeReading;
}

/** A transition that may look at the data users which it is committed with, by node. */
export type FenceTransition = (cluster: Cluster, users: ReadonlyMap<string, string>) => ReturnType<Transition>;

async function createNextUser(cluster: ClusterController, { loop, reading }: Target) {
  const { node, session, seen } = reading;
  const unused =
    loop.nextUser?.after === node.primary.user && seen.users.find(({ name }) => name === loop.nextUser!.name);
  const hasObserver = seen.users.some(({ name, enabled }) => enabled && name === observerName(cluster.record.id));
  if (unused && unused.enabled && hasObserver) return { loop, node, user: unused.name, reading };
  // A name is sent only once, since a command that timed out could still arrive and bring a retired user back.
  let next = { name: nextDataUserName(cluster.record, cluster.ports.runtime.randomHex(6)), after: node.primary.user };
  if (isPlanted('user-name-resent'))
    next = loop.nextUser = loop.nextUser?.after === node.primary.user ? loop.nextUser : next;
  await loop.apply(session, createUsers(cluster.record, next.name));
  loop.nextUser = next;
  return { loop, node, user: next.name, reading: { session, seen: await session.observe() } };
}

/**
 * Creates the next data user on each server and commits them with the transition. Gives the users that were published.
 * Unless `skip` is given, it commits nothing if a node has changed since its reading, and throws if one fails.
 */
export async function renewDataUsers(
  cluster: ClusterController,
  targets: Target[],
  transition: FenceTransition,
  skip?: (node: string, error: unknown) => undefined,
): Promise<ReadonlyMap<string, string> | undefined> {
  const create = (target: Target) => createNextUser(cluster, target);
  const tolerant = (target: Target) => create(target).catch((error) => skip!(target.loop.node.id, error));
  const created = (await pMap(targets, skip ? tolerant : create, { concurrency: SERVERS_AT_ONCE })).flatMap(
    (each) => each ?? [],
  );
  let current = created;
  let users: Map<string, string> | undefined;
  const withUsers: Transition = (latest) => {
    current = created.filter(({ loop, node }) => !loop.stopped && isSamePrimary(node.primary, loop.node.primary));
    if (current.length < created.length && !skip) return undefined;
    users = new Map(current.map(({ node, user }) => [node.id, user]));
    const change = transition(latest, users);
    if (!change) return undefined;
    const nodes = change.cluster.nodes.map((node) =>
      users!.has(node.id) ? { ...node, primary: { ...node.primary, user: users!.get(node.id)! } } : node,
    );
    return { ...change, cluster: { ...change.cluster, nodes } };
  };
  const committed = await cluster.commit(withUsers, () => {
    for (const { loop, reading } of current) loop.handOver(reading);
  });
  return committed ? users : users && new Map();
}

/** Commits a change behind a fence of one node, and resolves once its former users are seen to be retired. */
export async function fenceNode(cluster: ClusterController, id: string, transition: FenceTransition): Promise<void> {
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    const loop = cluster.loopOf(id);
    const users = await renewDataUsers(cluster, [{ loop, reading: await loop.readUnchanged() }], transition);
    if (users) return users.has(id) ? cluster.loopOf(id).untilFenced(users.get(id)!) : undefined;
  }
  throw new SlotwiseError('node-unreachable', `Node ${id} kept changing while it was being fenced.`);
}

/**
 * Commits a change with a fence of those nodes that answer, in one map. It is for changes that move no slot between
 * living nodes, and makes a client that cannot hear the coordinator learn the map at its next command.
 */
export async function fenceLiveNodes(cluster: ClusterController, transition: Transition): Promise<void> {
  const skip = (node: string, error: unknown) =>
    void cluster.ports.log.warn({ cluster: cluster.name, node }, `Node not fenced. ${messageOf(error)}`);
  const read = async (id: string) => {
    const loop = cluster.loopOf(id);
    return { loop, reading: await loop.readUnchanged() };
  };
  const targets = await pMap(cluster.liveNodes(), ({ id }) => read(id).catch((error) => skip(id, error)), {
    concurrency: SERVERS_AT_ONCE,
  });
  const users = await renewDataUsers(
    cluster,
    targets.flatMap((target) => target ?? []),
    transition,
    skip,
  );
  await cluster.reconcile([...(users?.keys() ?? [])]);
}
