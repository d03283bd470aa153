import { assertOurs, readMapHead } from '../redis/stored-map.ts';
import { dataUsersThrough, deleteUsers, listUsers, retireUsers, workerPrefix } from '../redis/users.ts';
import type { Core } from '../publish/core.ts';
import type { Cluster, ClusterNode, FormerServer } from '../model/records.ts';

const FORMER_SERVERS_KEPT = 100;
const GIVE_UP_AFTER_MS = 7 * 86_400_000;

export const asFormer = ({ id, url, passwordFrom, user }: ClusterNode): FormerServer => ({
  ...{ id, url, passwordFrom, user },
  since: new Date().toISOString(),
});

export function withFormerServer(cluster: Cluster, former: FormerServer): Cluster {
  const others = (cluster.formerServers ?? []).filter(({ url }) => url !== former.url);
  return { ...cluster, formerServers: [...others, former].slice(-FORMER_SERVERS_KEPT) };
}

/** Retires the users that a server had when it lost its place. Later ones stay, as it may have come back since. */
export async function retireFormer({ admins }: Core, clusterId: string, former: FormerServer): Promise<void> {
  const admin = await admins.get(former);
  await retireUsers(admin, dataUsersThrough(await listUsers(admin), clusterId, former.user));
}

/** Shuts clients and migrations out of a former server, leaves it a map that shows them the way, and forgets it. */
export async function dismissFormer(core: Core, name: string, former: FormerServer): Promise<void> {
  const { publisher, admins } = core;
  if (Date.now() - Date.parse(former.since) < GIVE_UP_AFTER_MS) {
    const admin = await admins.get(former);
    const { run_id, role } = await admin.info('server', 'replication');
    const cluster = publisher.cluster(name);
    await retireFormer(core, cluster.id, former);
    if (!cluster.nodes.some(({ runId, url }) => runId === run_id || url === former.url)) {
      const workers = (await listUsers(admin)).filter((user) => user.name.startsWith(workerPrefix(cluster.id)));
      await deleteUsers(admin, workers);
      const head = await readMapHead(admin);
      if (role === 'master' && head?.clusterId === cluster.id && head.storedOn === former.id) {
        assertOurs(former.id, head, publisher.cluster(name));
        await publisher.deliver(name, [former]);
      }
    }
  }
  publisher.amend(name, (cluster) => ({
    ...cluster,
    formerServers: cluster.formerServers?.filter((other) => other !== former),
  }));
}
