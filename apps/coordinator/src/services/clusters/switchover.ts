import type { ClusterController } from '../../controller/cluster-controller.ts';
import { switchOver } from '../../controller/switchover.ts';
import { shownAddress } from '../../model/address.ts';
import type { Cluster } from '../../model/records.ts';

/** `to` is a replica's address as people write it, with or without a scheme and credentials. */
export async function switchNodeOver(cluster: ClusterController, id: string, to?: string): Promise<Cluster> {
  await switchOver(cluster, id, to === undefined ? undefined : shownAddress({ id, url: to }));
  return cluster.record;
}
