import { withSpread } from '@slotwise/placement';
import { type Check, SlotwiseError, type UpdateCluster } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { withFreeze } from '../../controller/freeze.ts';
import { assertAccepted, withAccepted } from '../../decide/accepted-checks.ts';
import { withSettings } from '../../decide/cluster-settings.ts';
import { DEFAULT_MAX_FREEZE_MS, slotsOfOwners, withoutFreeze } from '../../decide/freezes.ts';
import { changeRouting, databasesAdded, soleOwner } from '../../decide/routing.ts';
import type { Change } from '../../model/change.ts';
import { layoutOf, sameLayout } from '../../model/layout.ts';
import type { Cluster } from '../../model/records.ts';
import { checkSealSettings } from '../../movers/checks/outside-clients.ts';
import type { Admins } from '../../redis/admins.ts';
import { assertListable, assertUnlistable, mayGiveBack } from './listed-databases.ts';

export async function previewUpdate(
  cluster: ClusterController,
  admins: Admins,
  { trustedUsers = cluster.record.trustedUsers, keyMapping: given, accept }: UpdateCluster,
): Promise<Check[]> {
  const { seal, keyMapping: present } = cluster.record;
  const keyMapping = given?.spread ? withSpread(present, given.spread) : present;
  return withAccepted(await checkSealSettings(cluster, admins, { seal, trustedUsers, keyMapping }), accept);
}

/**
 * Changes a cluster's settings unless a check fails, and gives the warnings. After a change of the key mapping or of the
 * trial, no client can reach the data by the former map.
 */
export async function updateCluster(
  cluster: ClusterController,
  admins: Admins,
  request: UpdateCluster,
): Promise<Check[]> {
  const checks = assertAccepted(await previewUpdate(cluster, admins, request));
  const changeOf = (latest: Cluster): Change => {
    const rerouted = changeRouting(latest, request, cluster.migration);
    return { ...rerouted, cluster: withSettings(rerouted?.cluster ?? latest, request) };
  };
  // The change is tried first, so that a request which fails or leaves the routing as it is causes no fence.
  const present = cluster.record;
  const { cluster: next, reason } = changeOf(present);
  const transition = (latest: Cluster) => {
    const change = changeOf(latest);
    const isAsSeen = latest.keyMapping === present.keyMapping && sameLayout(layoutOf(latest), layoutOf(present));
    if (isAsSeen || change.cluster.keyMapping === latest.keyMapping) return change;
    throw new SlotwiseError('illegal-transition', `Cluster ${latest.name} changed meanwhile. Ask again.`);
  };
  await assertListable(admins, next, databasesAdded(present.keyMapping, next.keyMapping));

  const unlisted = mayGiveBack(next) ? [] : databasesAdded(next.keyMapping, present.keyMapping);
  const owner = soleOwner(present.nodes);
  if (reason === undefined) await cluster.commit(transition);
  else if (unlisted.length > 0)
    await commitIfEmpty(cluster, () => assertUnlistable(admins, next, unlisted), transition);
  else await (owner ? cluster.fence(owner.id, transition) : cluster.fenceLiveNodes(transition));
  return checks;
}

/** Clients wait while `assertEmpty` looks for the last time, so that none writes a key which the change would strand. */
async function commitIfEmpty(
  cluster: ClusterController,
  assertEmpty: () => Promise<void>,
  transition: (latest: Cluster) => Change,
): Promise<void> {
  await assertEmpty();
  const isCommitted = await cluster.tasks.run((signal) =>
    withFreeze(
      cluster,
      { slots: slotsOfOwners(cluster.record), maxMs: DEFAULT_MAX_FREEZE_MS, signal },
      async (freeze) => {
        await assertEmpty();
        return freeze.commit((latest) => transition(withoutFreeze(latest, freeze.id)));
      },
    ),
  );
  if (!isCommitted)
    throw new SlotwiseError('node-unreachable', 'The nodes did not answer in time. Nothing was changed.');
  await cluster.reconcile(cluster.record.nodes.map(({ id }) => id));
}
