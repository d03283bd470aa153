import type { ClusterController } from '../../controller/cluster-controller.ts';
import { changeRouting, type RoutingRequest, soleOwner } from '../../decide/key-groups.ts';
import type { Cluster } from '../../model/records.ts';

/** Changes key groups, or begins or ends a trial. Once it resolves, no client can reach the data by the former map. */
export async function updateRouting(cluster: ClusterController, request: RoutingRequest): Promise<void> {
  const transition = (latest: Cluster) => changeRouting(latest, request, cluster.migration);
  // The change is tried first, so that a request which fails or changes nothing causes no fence.
  if (!transition(cluster.record)) return;
  const owner = soleOwner(cluster.record.nodes);
  await (owner ? cluster.fence(owner.id, transition) : cluster.fenceLiveNodes(transition));
}
