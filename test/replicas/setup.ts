import { TestCluster } from '../harness/bed.ts';
import { until } from '../harness/until.ts';
import { mapNode, nodeView } from '../operations/setup.ts';

/** Without this, each first copy would wait five seconds for other replicas to join it. */
export const QUICK_SYNC = { config: ['repl-diskless-sync-delay 0'] };

let made = 0;

/** A server with `replicas`: empty servers that its `node` lists. */
export async function replicatedServer(bed, id, count = 1, options = QUICK_SYNC) {
  const [primary, ...replicas] = await Promise.all(Array.from({ length: count + 1 }, () => bed.server(id, options)));
  return Object.assign(primary, {
    replicas,
    node: { ...primary.node, replicas: replicas.map(({ url }) => ({ url })) },
  });
}

/** A cluster of these servers, once all their replicas are in sync. */
export async function clusterOf(bed, servers, settings = {}) {
  const name = `replicated${++made}`;
  await bed.api.createCluster({ body: { name, nodes: servers.map(({ node }) => node), ...settings } });
  const cluster = new TestCluster(bed, name, servers);
  for (const { id } of servers) await untilInSync(cluster, id);
  return cluster;
}

export const replicaStates = async (cluster, id) =>
  (await nodeView(cluster, id)).replicas?.map(({ state }) => state) ?? [];

export const untilInSync = (cluster, id) =>
  until(`the replicas of ${id} to be in sync`, async () =>
    (await replicaStates(cluster, id)).every((state) => state === 'in-sync'),
  );

/** Waits until clients may use this server for the node. */
export const untilPrimary = (cluster, id, server) =>
  until(`port ${server.port} to serve ${id}`, async () => {
    const node = await mapNode(cluster, id);
    return node.port === server.port && node.runId !== '' && node;
  });
