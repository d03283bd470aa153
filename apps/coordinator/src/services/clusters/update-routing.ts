import type { ClusterController } from '../../controller/cluster-controller.ts';
import { changeRouting, type RoutingRequest, soleOwner } from '../../decide/key-groups.ts';
import type { Cluster } from '../../model/records.ts';
import type { Clients } from '../diagnosis/clients.ts';

/** Changes key groups, or begins or ends a trial. Once it resolves, no client can reach the data by the former map. */
export async function updateRouting(
  cluster: ClusterController,
  clients: Clients,
  request: RoutingRequest,
): Promise<void> {
  const transition = (latest: Cluster) =>
    changeRouting(latest, request, { migration: cluster.migration, clients: clients.all(latest) });
  // A refusal, or a request that changes nothing, costs the node no new user.
  if (!transition(cluster.record)) return;
  const owner = soleOwner(cluster.record.nodes);
  await (owner ? cluster.fence(owner.id, transition) : cluster.fenceLiveNodes(transition));
}
