import type { Check, UpdateCluster } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { assertAccepted, withAccepted } from '../../decide/accepted-checks.ts';
import { checkTrustedUsers } from '../../movers/checks/outside-clients.ts';
import type { Admins } from '../../redis/admins.ts';
import { updateRouting } from './update-routing.ts';

export async function previewUpdate(
  cluster: ClusterController,
  admins: Admins,
  { trustedUsers, accept }: UpdateCluster,
): Promise<Check[]> {
  return trustedUsers ? withAccepted(await checkTrustedUsers(cluster, admins, trustedUsers), accept) : [];
}

/** Changes a cluster's settings unless a check fails, and gives the warnings. */
export async function updateCluster(
  cluster: ClusterController,
  admins: Admins,
  request: UpdateCluster,
): Promise<Check[]> {
  const checks = assertAccepted(await previewUpdate(cluster, admins, request));
  await updateRouting(cluster, request);
  await cluster.update((latest) => ({
    ...latest,
    minLiveNodes: request.minLiveNodes === null ? undefined : (request.minLiveNodes ?? latest.minLiveNodes),
    acknowledge: request.acknowledge ?? latest.acknowledge,
    trustedUsers: request.trustedUsers ?? latest.trustedUsers,
  }));
  return checks;
}
