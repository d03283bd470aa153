import { messageOf, SlotwiseError } from '@slotwise/protocol';
import type { NodeRef } from '../redis/admins.ts';
import { deleteScriptCopies } from '../redis/libraries.ts';
import { assertOurs, OUR_KEYS, readMapHead } from '../redis/stored-map.ts';
import { deleteUsers, listUsers, USER_PREFIX } from '../redis/users.ts';
import { within } from '../redis/within.ts';
import { Worker } from '../redis/worker.ts';
import type { Core } from '../publish/core.ts';
import { assertUpToDate } from '../publish/publisher.ts';
import type { Cluster } from '../model/records.ts';
import { type Context, takeOver } from './context.ts';

const CLEANING_TIMEOUT_MS = 5000;

async function clean({ admins, locks }: Core, cluster: Cluster, node: NodeRef): Promise<true> {
  // Behind whatever is arming it at this moment.
  return locks.server(cluster.name, node.id, async () => {
    const admin = await admins.get(node);
    const head = await readMapHead(admin);
    const ours = head?.clusterId === cluster.id;
    if (ours) assertOurs(node.id, head, cluster);
    const users = await listUsers(admin);
    await deleteUsers(
      admin,
      users.filter(({ name }) => name.startsWith(USER_PREFIX + cluster.id)),
    );
    if (ours) {
      await admin.call('DEL', ...OUR_KEYS);
      const worker = await Worker.open(() => admins.get(node), cluster.id);
      await deleteScriptCopies(worker).finally(() => worker.close());
    }
    return true as const;
  });
}

/** Forgets a cluster, and takes its users, reserved keys and script copies off its servers. Gives the nodes where that failed. */
export async function deleteCluster(context: Context, name: string, skipUnreachable: boolean): Promise<string[]> {
  const { core } = context;
  const { publisher, admins } = core;
  if (!skipUnreachable) {
    assertUpToDate(publisher.cluster(name));
    await Promise.all(
      publisher.cluster(name).nodes.map((node) =>
        admins
          .get(node)
          .then(readMapHead)
          .catch((error: SlotwiseError) => {
            const advice = 'Nothing was changed. To leave our users on it and go on, give unreachable=skip.';
            throw new SlotwiseError(error.code, `${messageOf(error)} ${advice}`);
          }),
      ),
    );
  }
  return takeOver(context, name, 'The cluster is being deleted.', () =>
    core.locks.admission(async () => {
      const cluster = publisher.cluster(name);
      if (context.migrations.active(name))
        throw new SlotwiseError('migration-in-progress', 'A migration has just been started.');
      // First, or the health checks would arm the nodes again.
      publisher.remove(name);
      // Another coordinator may be serving it.
      if (cluster.outdated) return cluster.nodes.map(({ id }) => id);
      const servers = [...cluster.nodes, ...cluster.spares, ...(cluster.formerServers ?? [])];
      const cleaned = await Promise.all(
        servers.map((server) => within(CLEANING_TIMEOUT_MS, clean(core, cluster, server)).catch(() => false)),
      );
      return cluster.nodes.filter((_, index) => !cleaned[index]).map(({ id }) => id);
    }),
  );
}
