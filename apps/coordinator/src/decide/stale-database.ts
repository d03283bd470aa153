// Noticing that the database is older than the nodes, as after it was restored from a backup.
import type { Transition } from '../model/change.ts';
import { isAhead } from '../model/identity.ts';
import type { Cluster } from '../model/records.ts';
import type { Observation } from '../model/servers.ts';
import { dataUserPrefix, mapVersionOfUser } from '../model/user-names.ts';

type Outdated = NonNullable<Cluster['outdated']>;

/** Why the record is behind this node, if it is and does not already say so. */
export function detectStaleDatabase(cluster: Cluster, node: string, seen: Observation): Outdated | undefined {
  const { head, users } = seen;
  const behind = (what: string, version: number) => ({
    version,
    reason: `Node ${node} ${what} ${version} of cluster ${cluster.name}, but this coordinator's database ends at ${cluster.version}.`,
  });
  if (head && isAhead(head, cluster) && head.version > (cluster.outdated?.version ?? 0)) {
    return behind('holds map', head.version);
  }
  // A node's map can be evicted or flushed, but the names of its users tell too.
  const dataUsers = users.filter(({ name }) => name.startsWith(dataUserPrefix(cluster.id)));
  const version = Math.max(0, ...dataUsers.map(({ name }) => mapVersionOfUser(name)));
  // Allow one more, since a user is created before its map is committed.
  return !cluster.outdated && version > cluster.version + 1 ? behind('has a user of map', version) : undefined;
}

/** Stops all changes to the whole cluster, since maps published for its other nodes would soon overtake the evidence. */
export const markOutdated =
  (outdated: Outdated): Transition =>
  (cluster) =>
    outdated.version <= (cluster.outdated?.version ?? 0)
      ? undefined
      : { cluster: { ...cluster, outdated }, audit: { action: 'markOutdated', detail: outdated.reason } };
