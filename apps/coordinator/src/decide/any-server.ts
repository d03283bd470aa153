// What is due on a server whatever its role.
import { allServersOf, shownAddress } from '../model/address.ts';
import type { Transition } from '../model/change.ts';
import { isAhead, isForeign } from '../model/identity.ts';
import type { Cluster } from '../model/records.ts';
import type { Observation, ServerAddress } from '../model/servers.ts';
import { applying, type ServerAction } from './actions.ts';

const isInOurCare = (cluster: Cluster, { head }: Observation) =>
  !cluster.outdated && !isForeign(head, cluster) && !isAhead(head, cluster);

/** A switchover's block lasts for as long as its freeze, and after a promotion until the former primary is a replica. */
export function endWriteBlock(
  cluster: Cluster,
  { id, url }: ServerAddress,
  seen: Observation,
): ServerAction[] | undefined {
  if (!seen.hasWriteBlock || !isInOurCare(cluster, seen)) return undefined;
  const isToBeReplica = cluster.nodes.some((node) => node.id === id && node.replicas?.some((each) => each.url === url));
  const isNeeded = !seen.replicaOf && (isToBeReplica || cluster.freezes.some(({ node }) => node === id));
  return isNeeded ? undefined : applying([{ type: 'unblock-writes' }]);
}

/** Records for the doctor that a server started as a replica, which the coordinator's first REPLICAOF will hide. */
export const noteStartAsReplica =
  (server: ServerAddress, seen: Observation): Transition =>
  (cluster) => {
    const address = shownAddress(server);
    const hasReplicas = cluster.nodes.some(({ id, replicas }) => id === server.id && replicas);
    if (!hasReplicas || !isInOurCare(cluster, seen) || cluster.startedAsReplicas?.[address] === seen.runId)
      return undefined;
    const present = new Set(allServersOf(cluster).map(shownAddress));
    const others = Object.entries(cluster.startedAsReplicas ?? {}).filter(([each]) => present.has(each));
    return { cluster: { ...cluster, startedAsReplicas: { ...Object.fromEntries(others), [address]: seen.runId } } };
  };
