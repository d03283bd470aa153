import { type MapHead, readMapHead } from '../nodes/stored-map.ts';
import { within } from '../nodes/within.ts';
import type { Core } from '../publish/core.ts';
import type { Cluster } from '../store/records.ts';

const SURVEY_TIMEOUT_MS = 2000;

/** Why a cluster's record is behind a node that carries `head`, if it is. */
export function lagBehind(cluster: Cluster, node: string, head: MapHead | undefined): Cluster['outdated'] {
  if (head?.clusterId !== cluster.id || head.version <= cluster.version) return undefined;
  return {
    version: head.version,
    reason: `Node ${node} holds map ${head.version} of cluster ${cluster.name}, but this coordinator's file ends at ${cluster.version}.`,
  };
}

/** Stops all changes to the whole cluster: maps published for its other nodes would soon overtake this evidence. */
export function noteMapHead({ publisher, log }: Core, name: string, node: string, head: MapHead | undefined): void {
  const cluster = publisher.cluster(name);
  const outdated = lagBehind(cluster, node, head);
  if (!outdated || outdated.version <= (cluster.outdated?.version ?? 0)) return;
  publisher.amend(name, (latest) => ({ ...latest, outdated }));
  log.error({ cluster: name, node }, outdated.reason);
}

/** The heads of the maps on those nodes that answer soon. */
export async function surveyMaps({ admins }: Core, cluster: Cluster): Promise<{ node: string; head: MapHead }[]> {
  const reading = cluster.nodes.map(async (node) => {
    const head = await within(SURVEY_TIMEOUT_MS, admins.get(node).then(readMapHead)).catch(() => undefined);
    return head ? [{ node: node.id, head }] : [];
  });
  return (await Promise.all(reading)).flat();
}
