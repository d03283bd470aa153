import type { UpdateCluster } from '@slotwise/protocol';
import type { Cluster } from '../model/records.ts';

/** Applies the settings that a request gives, other than those of routing. Null removes `minLiveNodes`. */
export const withSettings = (cluster: Cluster, request: UpdateCluster): Cluster => ({
  ...cluster,
  minLiveNodes: request.minLiveNodes === null ? undefined : (request.minLiveNodes ?? cluster.minLiveNodes),
  acknowledge: request.acknowledge ?? cluster.acknowledge,
  trustedUsers: request.trustedUsers ?? cluster.trustedUsers,
});
