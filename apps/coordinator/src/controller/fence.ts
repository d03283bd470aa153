// The fence: a node gets a new data user, a map names it, and the node's loop then retires the former ones. From then
// on, whoever can reach the node's data has seen that map. The order matters: a refused client must be able to find
// the new map, and the user in it must already work.
import { messageOf, SlotwiseError } from '@slotwise/protocol';
import { createUsers, withDataUsers } from '../decide/users.ts';
import type { Transition } from '../model/change.ts';
import { isSamePrimary } from '../model/identity.ts';
import type { Cluster } from '../model/records.ts';
import { nextDataUserName, observerName } from '../model/user-names.ts';
import type { ClusterController } from './cluster-controller.ts';
import { onEachServer } from './each-server.ts';
import type { NodeLoop, NodeReading } from './node-loop.ts';

const MOST_TRIES = 5;

/** A transition that may look at the data users which it is committed with, by node. */
export type FenceTransition = (cluster: Cluster, users: ReadonlyMap<string, string>) => ReturnType<Transition>;

/** A data user that exists on a node's server, and that no map names yet. */
interface NextUser {
  name: string;
  loop: NodeLoop;
  /** A reading of the server that shows the user. */
  reading: NodeReading;
}

async function createNextUser(cluster: ClusterController, loop: NodeLoop, reading: NodeReading): Promise<NextUser> {
  const { node, session, seen } = reading;
  const after = node.primary.user;
  const unused = loop.unusedUser?.after === after ? loop.unusedUser.name : undefined;
  const isEnabled = (user: string) => seen.users.some(({ name, enabled }) => enabled && name === user);
  if (unused && isEnabled(unused) && isEnabled(observerName(cluster.record.id))) return { name: unused, loop, reading };
  // A name is sent only once, since a command that timed out could still arrive and bring a retired user back.
  const name = nextDataUserName(cluster.record, cluster.ports.runtime.randomHex(6));
  await loop.apply(session, createUsers(cluster.record, name));
  loop.unusedUser = { name, after };
  return { name, loop, reading: { node, session, seen: await session.observe() } };
}

/** Whether the node's primary is still the one that the user was made on. */
const isCurrent = ({ loop, reading }: NextUser) =>
  !loop.stopped && isSamePrimary(reading.node.primary, loop.node.primary);

/** Commits a transition together with those of the users that are still current. */
function commitUsers(cluster: ClusterController, created: NextUser[], transition: FenceTransition): Promise<boolean> {
  const withUsers: Transition = (latest) => {
    const users = new Map(created.filter(isCurrent).map(({ loop, name }) => [loop.node.id, name]));
    const change = transition(latest, users);
    return change && { ...change, cluster: withDataUsers(change.cluster, users) };
  };
  return cluster.commit(withUsers, () => {
    for (const { loop, name, reading } of created) if (loop.node.primary.user === name) loop.reuseReading(reading);
  });
}

/** Commits a transition with all of these users, or with none if a primary has changed since its user was made. */
const commitAllUsers = (cluster: ClusterController, created: NextUser[], transition: FenceTransition) =>
  commitUsers(cluster, created, (latest, users) =>
    users.size === created.length ? transition(latest, users) : undefined,
  );

/** Commits a transition with a new data user for one node. Nothing is committed if its primary has changed since `reading`. */
export async function renewDataUser(
  cluster: ClusterController,
  loop: NodeLoop,
  reading: NodeReading,
  transition: FenceTransition,
): Promise<void> {
  await commitAllUsers(cluster, [await createNextUser(cluster, loop, reading)], transition);
}

async function nextUserOf(cluster: ClusterController, id: string): Promise<NextUser> {
  const loop = cluster.loopOf(id);
  return createNextUser(cluster, loop, await loop.readUnchanged());
}

/** Commits a change behind a fence of these nodes, and resolves once their former users are seen to be retired. */
export async function fenceNodes(
  cluster: ClusterController,
  ids: string[],
  transition: FenceTransition,
): Promise<void> {
  for (let tries = 1; ; tries++) {
    const created = await onEachServer(ids, (id) => nextUserOf(cluster, id));
    if (await commitAllUsers(cluster, created, transition))
      return void (await onEachServer(created, ({ loop, name }) => cluster.loopOf(loop.node.id).untilFenced(name)));
    const changed = created.find((next) => !isCurrent(next))?.loop.node.id;
    if (changed === undefined) return;
    if (tries === MOST_TRIES)
      throw new SlotwiseError('node-unreachable', `Node ${changed} kept changing while it was being fenced.`);
  }
}

/**
 * Commits a change with a fence of those nodes that answer, in one map. It is for changes that move no slot between
 * living nodes, and makes a client that cannot hear the coordinator learn the map at its next command.
 */
export async function fenceLiveNodes(cluster: ClusterController, transition: Transition): Promise<void> {
  const created: NextUser[] = [];
  await onEachServer(cluster.liveNodes(), async ({ id }) => {
    try {
      created.push(await nextUserOf(cluster, id));
    } catch (error) {
      cluster.ports.log.warn({ cluster: cluster.name, node: id }, `Node not fenced. ${messageOf(error)}`);
    }
  });
  if (await commitUsers(cluster, created, transition)) await cluster.reconcile(created.map(({ loop }) => loop.node.id));
}
