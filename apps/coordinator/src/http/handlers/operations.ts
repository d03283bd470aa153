import type { Coordinator } from '../../main.ts';
import { catchUp } from '../../recover/catch-up.ts';
import { deleteCluster } from '../../recover/delete-cluster.ts';
import { rotatePassword } from '../../recover/passwords.ts';
import { dropNode } from '../../recover/spread.ts';
import { checkStrays } from '../../services/strays/check.ts';
import { repairStrays } from '../../services/strays/repair.ts';
import { updateNode } from '../../recover/update-node.ts';
import type { Feed } from '../feed.ts';
import type { Handlers } from '../handler.ts';

export function operationHandlers(coordinator: Coordinator, feed: Feed) {
  const { core, health, clients, backups, viewOf } = coordinator;
  const { publisher } = core;
  return {
    updateCluster: ({ name, body }) =>
      viewOf(publisher.amend(name, (cluster) => ({ ...cluster, minLiveNodes: body.minLiveNodes ?? undefined }))),
    async deleteCluster({ name, query }) {
      const skipped = await deleteCluster(coordinator, name, query.unreachable === 'skip');
      feed.dismiss(name);
      return { skipped };
    },
    updateNode: async ({ name, id, body }) => viewOf(await updateNode(core, name, id, body)),
    dropNode: async ({ name, id, body }) => viewOf(await dropNode(coordinator, name, id, body)),
    rotatePassword: ({ name, body }) =>
      rotatePassword(core, name, body.graceSeconds, health.live(publisher.cluster(name))),
    checkCluster: ({ name }) => checkStrays(coordinator, name),
    repairCluster: ({ name, body }) => repairStrays(coordinator, name, body),
    async catchUp({ name, body }) {
      const reported = clients.all(publisher.cluster(name)).map(({ mapVersion }) => mapVersion);
      return viewOf(await catchUp(coordinator, name, body, Math.max(0, ...reported)));
    },
    getBackup: () => backups.make(),
    restoreBackup: ({ body }) => backups.restore(body),
  } satisfies Partial<Handlers>;
}
