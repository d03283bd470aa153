import type { Switchover } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { switchOver, targetOf } from '../../controller/switchover.ts';
import { assertAccepted, withAccepted } from '../../decide/accepted-checks.ts';
import { switchoverChecks } from '../../decide/switchover.ts';
import { shownAddress } from '../../model/address.ts';
import { nodeOf } from '../../model/cluster.ts';
import { placedNodeOf } from '../../model/layout.ts';
import { checkReplicas } from '../../movers/checks/replicas.ts';
import type { Admins } from '../../redis/admins.ts';

/** Chooses the replica and checks it. `to` is its address as people write it, with or without a scheme and credentials. */
async function checkSwitchover(cluster: ClusterController, admins: Admins, id: string, to?: string) {
  const { replica: target } = targetOf(cluster, id, to === undefined ? undefined : shownAddress({ id, url: to }));
  const node = { ...placedNodeOf(nodeOf(cluster.record, id)), replicas: [target] };
  const checks = switchoverChecks(
    await checkReplicas(admins, cluster.record, [node], 'switchover', cluster.earlierUseOf(id)),
  );
  return { to: shownAddress(target), checks };
}

export async function previewSwitchover(cluster: ClusterController, admins: Admins, id: string, request: Switchover) {
  const { checks } = await checkSwitchover(cluster, admins, id, request.to);
  return { checks: withAccepted(checks, request.accept) };
}

/** Switches over unless a check fails, and gives the warnings. */
export async function switchNodeOver(cluster: ClusterController, admins: Admins, id: string, request: Switchover) {
  const { to, checks } = await checkSwitchover(cluster, admins, id, request.to);
  const warnings = assertAccepted(checks, request.accept);
  await switchOver(cluster, id, to);
  return warnings;
}
