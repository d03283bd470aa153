import type { Check, NodeInput } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { assertAccepted } from '../../decide/accepted-checks.ts';
import { withoutSpare, withSpare } from '../../decide/spares.ts';
import { checkReplicas } from '../../movers/checks/replicas.ts';
import { assertWellFormed } from '../../redis/newcomers.ts';
import type { Inspectors } from './set-replicas.ts';

export async function addSpare(
  controller: ClusterController,
  { admins, newcomers }: Inspectors,
  { accept, ...node }: NodeInput & { accept?: string[] },
): Promise<Check[]> {
  // The change is tried first, so that a request which must fail asks no server.
  withSpare(controller.record, node);
  assertWellFormed([node]);
  await newcomers.inspectAdditions([node], controller.record);
  const checks = assertAccepted(await checkReplicas(admins, controller.record, [node]), accept);
  await controller.update((cluster) => withSpare(cluster, node));
  return checks;
}

export async function removeSpare(controller: ClusterController, id: string): Promise<void> {
  await controller.update((cluster) => withoutSpare(cluster, id));
}
