// Which of our ACL users a server should have.
import type { DatabaseKeys } from '../model/databases.ts';
import type { Cluster } from '../model/records.ts';
import type { ObservedUser, ServerEffect } from '../model/servers.ts';
import {
  clusterUserPrefix,
  dataUserPrefix,
  mapVersionOfUser,
  observerName,
  passwordRules,
  replicaUserPrefix,
  workerUserPrefix,
} from '../model/user-names.ts';

/** What the controller remembers of a server from one observation to the next. A restart forgets it, which is safe. */
export interface ServerMemory {
  /** The users whose retirement this process has completed. Others may look retired and still have a blocked client. */
  retired: ReadonlySet<string>;
  /** The worker user of the task that runs there now. */
  workerUser?: string;
  /** The map version that the check under way has already tried to store there. */
  mapOffered?: number;
  /** The check under way has already tried to stamp its databases. */
  hasStamped?: boolean;
  /** Its databases as they were when it last showed no flush. */
  databasesBefore?: DatabaseKeys[];
  /** The observer and the data user have the rights that this release gives them, which an earlier one may not have. */
  observerIsCurrent?: boolean;
  /** This process has finished sealing the server. Otherwise it may look sealed, and still serve blocked or connected clients. */
  isSealed?: boolean;
  /** What `isSealIntact` says of the latest observation. The loop works it out only when that may have changed. */
  isSealIntact?: boolean;
  /** How many writes the server had run when the coordinator last counted them in its position, that increment included. */
  writesCounted?: number;
  /** The check under way has advanced the position already. */
  hasAdvanced?: boolean;
  /** The version of the map on the node's server, if that was its only key when it was last seen. */
  emptyAtVersion?: number;
  /** Looking for unused users lists every client, which is costly and therefore rare. */
  mayListClients: boolean;
}

const namesOf = (users: { name: string }[]) => users.map(({ name }) => name);

/** The data user `last` and those before it. A later one is about to be published, and is left alone. */
export function dataUsersThrough(users: ObservedUser[], clusterId: string, last: string): ObservedUser[] {
  const prefix = dataUserPrefix(clusterId);
  return users.filter(
    ({ name }) => name === last || (name.startsWith(prefix) && mapVersionOfUser(name) <= mapVersionOfUser(last)),
  );
}

export const dataUsersBefore = (users: ObservedUser[], clusterId: string, current: string): ObservedUser[] =>
  dataUsersThrough(users, clusterId, current).filter(({ name }) => name !== current);

/** Those among `users` that a client may still be able to use. */
export const notYetRetired = (users: ObservedUser[], memory: ServerMemory): ObservedUser[] =>
  users.filter(({ name, active }) => active || !memory.retired.has(name));

export function retire(users: ObservedUser[], memory: ServerMemory): ServerEffect[] {
  const due = notYetRetired(users, memory);
  return due.length > 0 ? [{ type: 'retire-users', users: namesOf(due) }] : [];
}

export const deleteUnused = (retired: ObservedUser[]): ServerEffect[] =>
  retired.length > 0 ? [{ type: 'delete-unused-users', users: namesOf(retired) }] : [];

export const deleteUsers = (users: { name: string }[]): ServerEffect[] =>
  users.length > 0 ? [{ type: 'delete-users', users: namesOf(users) }] : [];

const deleteWhere = (users: ObservedUser[], test: (name: string) => boolean) =>
  deleteUsers(users.filter(({ name }) => test(name)));

/** Deletes all worker users but the `current` ones, so that no late command of an earlier task can run. */
export const deleteWorkerUsers = (
  users: ObservedUser[],
  clusterId: string,
  ...current: (string | undefined)[]
): ServerEffect[] =>
  deleteWhere(users, (name) => name.startsWith(workerUserPrefix(clusterId)) && !current.includes(name));

/** Cuts off every replica but those with these links. */
export function deleteReplicaUsers(users: ObservedUser[], clusterId: string, links: string[]): ServerEffect[] {
  const prefix = replicaUserPrefix(clusterId);
  return deleteWhere(
    users,
    (name) => name.startsWith(prefix) && !links.some((id) => name.startsWith(`${prefix}${id}-`)),
  );
}

/** Replicas' users are never deleted with a cluster's, so that replication goes on without Slotwise. */
const isReplicaUser = (name: string) => name.includes('-replica-');

export const deleteUsersOfCluster = (users: ObservedUser[], clusterId: string): ServerEffect[] =>
  deleteWhere(users, (name) => name.startsWith(clusterUserPrefix(clusterId)) && !isReplicaUser(name));

export const deleteUsersOfOtherClusters = (users: ObservedUser[], clusterId: string): ServerEffect[] =>
  deleteWhere(users, (name) => !name.startsWith(clusterUserPrefix(clusterId)) && !isReplicaUser(name));

export const createObserver = (cluster: Cluster): ServerEffect => ({
  type: 'create-observer',
  user: observerName(cluster.id),
  passwords: passwordRules(cluster),
});

export const createUsers = (cluster: Cluster, dataUser: string): ServerEffect[] => [
  createObserver(cluster),
  { type: 'create-data-user', user: dataUser, passwords: passwordRules(cluster) },
];

/** Names these data users, by node, in the record. */
export const withDataUsers = (cluster: Cluster, users: ReadonlyMap<string, string>): Cluster => ({
  ...cluster,
  nodes: cluster.nodes.map((node) =>
    users.has(node.id) ? { ...node, primary: { ...node.primary, user: users.get(node.id)! } } : node,
  ),
});
