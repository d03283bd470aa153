import { type MapHead, readMapHead } from '../redis/stored-map.ts';
import { latestEpoch, type User } from '../redis/users.ts';
import { within } from '../redis/within.ts';
import type { Core } from '../publish/core.ts';
import type { Cluster } from '../model/records.ts';

const SURVEY_TIMEOUT_MS = 2000;

/** Why a cluster's record is behind a node that carries `head`, if it is. */
export function lagBehind(cluster: Cluster, node: string, head: MapHead | undefined): Cluster['outdated'] {
  if (head?.clusterId !== cluster.id || head.version <= cluster.version) return undefined;
  return {
    version: head.version,
    reason: `Node ${node} holds map ${head.version} of cluster ${cluster.name}, but this coordinator's file ends at ${cluster.version}.`,
  };
}

/** Stops all changes to the whole cluster: maps published for its other nodes would soon overtake the evidence. */
function markOutdated({ publisher, log }: Core, cluster: Cluster, outdated: Cluster['outdated']): void {
  if (!outdated || outdated.version <= (cluster.outdated?.version ?? 0)) return;
  publisher.amend(cluster.name, (latest) => ({ ...latest, outdated }));
  log.error({ cluster: cluster.name }, outdated.reason);
}

export function noteMapHead(core: Core, name: string, node: string, head: MapHead | undefined): void {
  const cluster = core.publisher.cluster(name);
  markOutdated(core, cluster, lagBehind(cluster, node, head));
}

/** A node's map can be evicted or flushed, but its users tell too. One is made a single version ahead of its map. */
export function noteUsers(core: Core, name: string, node: string, users: User[]): void {
  const cluster = core.publisher.cluster(name);
  const version = latestEpoch(users, cluster.id);
  if (cluster.outdated || version <= cluster.version + 1) return;
  const reason = `Node ${node} has a user of map ${version} of cluster ${name}, but this coordinator's file ends at ${cluster.version}.`;
  markOutdated(core, cluster, { version, reason });
}

/** The heads of the maps on those nodes that answer soon. */
export async function surveyMaps({ admins }: Core, cluster: Cluster): Promise<{ node: string; head: MapHead }[]> {
  const reading = cluster.nodes.map(async (node) => {
    const head = await within(SURVEY_TIMEOUT_MS, admins.get(node).then(readMapHead)).catch(() => undefined);
    return head ? [{ node: node.id, head }] : [];
  });
  return (await Promise.all(reading)).flat();
}
