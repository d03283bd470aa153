import type { Check, UpdateCluster } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { assertAccepted, withAccepted } from '../../decide/accepted-checks.ts';
import { changeRouting, soleOwner } from '../../decide/key-groups.ts';
import { withSettings } from '../../decide/cluster-settings.ts';
import type { Cluster } from '../../model/records.ts';
import { checkTrustedUsers } from '../../movers/checks/outside-clients.ts';
import type { Admins } from '../../redis/admins.ts';

export async function previewUpdate(
  cluster: ClusterController,
  admins: Admins,
  { trustedUsers, accept }: UpdateCluster,
): Promise<Check[]> {
  return trustedUsers ? withAccepted(await checkTrustedUsers(cluster, admins, trustedUsers), accept) : [];
}

/**
 * Changes a cluster's settings unless a check fails, and gives the warnings. After a change of key groups or of the
 * trial, no client can reach the data by the former map.
 */
export async function updateCluster(
  cluster: ClusterController,
  admins: Admins,
  request: UpdateCluster,
): Promise<Check[]> {
  const checks = assertAccepted(await previewUpdate(cluster, admins, request));
  const reroute = (latest: Cluster) => changeRouting(withSettings(latest, request), request, cluster.migration);
  const transition = (latest: Cluster) => reroute(latest) ?? { cluster: withSettings(latest, request) };
  const owner = soleOwner(cluster.record.nodes);
  // The routing is tried first, so that a request which fails or leaves it as it is causes no fence.
  if (!reroute(cluster.record)) await cluster.commit(transition);
  else await (owner ? cluster.fence(owner.id, transition) : cluster.fenceLiveNodes(transition));
  return checks;
}
