import type { Leader } from '../../leader.ts';
import { recoverOutdated } from '../../services/clusters/recover-outdated.ts';
import { deleteCluster } from '../../services/clusters/delete-cluster.ts';
import { promoteServer } from '../../services/clusters/promote.ts';
import { rotatePassword } from '../../services/clusters/rotate-password.ts';
import { dropNode } from '../../services/clusters/drop-node.ts';
import { checkStrays } from '../../services/strays/check.ts';
import { repairStrays } from '../../services/strays/repair.ts';
import { previewReplicas } from '../../services/clusters/set-replicas.ts';
import { previewSwitchover, switchNodeOver } from '../../services/clusters/switchover.ts';
import { updateNode } from '../../services/clusters/update-node.ts';
import { previewUpdate, updateCluster } from '../../services/clusters/update-cluster.ts';
import type { Handlers } from '../handler.ts';

export function operationHandlers(leader: Leader) {
  const { controller, admins, newcomers, health, clients, viewOf, checkedViewOf } = leader;
  return {
    updateCluster: async ({ name, body }) =>
      checkedViewOf(name, await updateCluster(controller.of(name), admins, body)),
    checkUpdate: async ({ name, body }) => ({ checks: await previewUpdate(controller.of(name), admins, body) }),
    deleteCluster: ({ name, query }) => deleteCluster(controller, name, query.unreachable === 'skip'),
    updateNode: async ({ name, id, body }) =>
      checkedViewOf(name, await updateNode(controller.of(name), { admins, newcomers }, id, body)),
    checkReplicas: ({ name, id, body }) => previewReplicas(controller.of(name), { admins, newcomers }, id, body),
    switchover: async ({ name, id, body }) =>
      checkedViewOf(name, await switchNodeOver(controller.of(name), admins, id, body)),
    checkSwitchover: ({ name, id, body }) => previewSwitchover(controller.of(name), admins, id, body),
    promote: async ({ name, id, body }) => viewOf(await promoteServer(controller.of(name), id, body)),
    dropNode: async ({ name, id, body }) =>
      checkedViewOf(
        name,
        await dropNode(controller.of(name), id, body, health.statistics(controller.cluster(name), id).stats?.keys),
      ),
    rotatePassword: ({ name, body }) => rotatePassword(controller.of(name), body.graceSeconds),
    checkCluster: ({ name }) => checkStrays(controller.of(name), admins),
    repairCluster: ({ name, body }) => repairStrays(controller.of(name), admins, body),
    async catchUp({ name, body }) {
      const reported = clients.all(controller.cluster(name)).map(({ mapVersion }) => mapVersion);
      return viewOf(await recoverOutdated(controller.of(name), admins, body, Math.max(0, ...reported)));
    },
  } satisfies Partial<Handlers>;
}
