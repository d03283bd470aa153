import { type Check, MAX_NODES, type NodeInput, SlotwiseError } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { assertAccepted } from '../../decide/accepted-checks.ts';
import { checkReplicas } from '../../movers/checks/replicas.ts';
import type { Admins } from '../../redis/admins.ts';
import type { Cluster } from '../../model/records.ts';
import { assertWellFormed, type Newcomers } from '../../redis/newcomers.ts';

export async function addSpare(
  controller: ClusterController,
  { admins, newcomers }: { admins: Admins; newcomers: Newcomers },
  { accept, ...node }: NodeInput & { accept?: string[] },
): Promise<Check[]> {
  const assertRoom = ({ nodes, spares }: Cluster) => {
    assertWellFormed([node], [...nodes, ...spares]);
    if (spares.length >= MAX_NODES)
      throw new SlotwiseError('limit-exceeded', `A cluster has at most ${MAX_NODES} spares.`);
  };
  assertRoom(controller.record);
  await newcomers.inspectAdditions([node], controller.record);
  const checks = assertAccepted(await checkReplicas(admins, controller.record, [node]), accept);
  await controller.update((cluster) => {
    assertRoom(cluster);
    return { ...cluster, spares: [...cluster.spares, node] };
  });
  return checks;
}

export function spareOf(cluster: Cluster, id: string): NodeInput {
  const spare = cluster.spares.find((candidate) => candidate.id === id);
  if (!spare) throw new SlotwiseError('not-found', `Cluster ${cluster.name} has no spare ${id}.`);
  return spare;
}

export async function removeSpare(controller: ClusterController, id: string): Promise<void> {
  await controller.update((cluster) => {
    const gone = spareOf(cluster, id);
    return { ...cluster, spares: cluster.spares.filter((spare) => spare !== gone) };
  });
}
