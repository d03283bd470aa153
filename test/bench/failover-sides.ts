// Each side gives a `client`, the `primary` that has KEY, a way to `switchOver` to its one replica, and `stop`.
import { RedisProcess } from '@slotwise/cli/sandbox';
import { Cluster, Redis } from 'ioredis';
import { Bed, TestCluster } from '../harness/bed.ts';
import { until } from '../harness/until.ts';
import { startRedisCluster } from './redis-cluster.ts';

/** Its slot belongs to the first of three members of a Redis Cluster. */
export const KEY = 'b';
/** How long Slotwise waits for a primary whose machine does not answer. The peers are given the same. */
export const DETECTION_MS = 1500;
const QUICK_SYNC = ['repl-diskless-sync-delay 0'];
const ignore = () => {};

const isReplicated = (primary) =>
  until('the replica to sync', async () => /state=online/.test(await primary.admin.info('replication')));

/** The replica loses its connection and cannot make another, while clients keep theirs. */
export async function cutOffReplica({ admin }) {
  await admin.config('SET', 'maxclients', 1);
  await admin.client('KILL', 'TYPE', 'replica');
}

export async function slotwise(settings = {}) {
  const bed = await Bed.start();
  const [primary, replica] = await Promise.all([1, 2].map(() => bed.server('n1', { config: QUICK_SYNC })));
  const name = 'replicated';
  const nodes = [{ ...primary.node, replicas: [{ url: replica.url }] }];
  await bed.api.createCluster({ body: { name, nodes, ...settings } });
  const inSync = () =>
    until(
      'the replica to be in sync',
      async () => (await bed.api.getCluster({ name })).nodes[0].replicas[0].state === 'in-sync',
    );
  await inSync();
  const client = await new TestCluster(bed, name, []).connect();
  const switchOver = () => bed.api.switchover({ name, id: 'n1', body: {} });
  const side = { client, primary, switchOver, inSync, recover, stop: () => bed.stop() };
  /** After a failover, starts the former primary and waits until it is a replica in sync. */
  async function recover() {
    await side.primary.start();
    side.primary = side.primary === primary ? replica : primary;
    await inSync();
  }
  return side;
}

/** Three Sentinels with a quorum of two, and a client that follows their announcements. */
export async function sentinel(detectionMs) {
  const servers = [];
  const start = async (config, args) => {
    const server = await new RedisProcess({ password: '', config, args }).start();
    servers.push(server);
    return Object.assign(server, { admin: new Redis(server.url, { enableReadyCheck: false }).on('error', ignore) });
  };
  const primary = await start(QUICK_SYNC);
  await start([...QUICK_SYNC, `replicaof 127.0.0.1 ${primary.port}`]);
  await isReplicated(primary);
  const config = [`sentinel monitor main 127.0.0.1 ${primary.port} 2`];
  if (detectionMs) config.push(`sentinel down-after-milliseconds main ${detectionMs}`);
  const sentinels = await Promise.all([1, 2, 3].map(() => start(config, ['--sentinel'])));
  for (const { admin } of sentinels) {
    await until('the Sentinels to meet', async () =>
      /status=ok.*slaves=1,sentinels=3/.test(await admin.info('sentinel')),
    );
  }
  const addresses = sentinels.map(({ port }) => ({ host: '127.0.0.1', port }));
  const client = new Redis({ sentinels: addresses, name: 'main', failoverDetector: true }).on('error', ignore);
  return {
    client,
    primary,
    switchOver: () => sentinels[0].admin.sentinel('FAILOVER', 'main'),
    stop: () => (client.disconnect(), Promise.all(servers.map((each) => (each.admin.disconnect(), each.stop())))),
  };
}

/** Three primaries, and a client that reads the slots again four times a second. */
export async function redisCluster(detectionMs) {
  const { servers, addresses, stop } = await startRedisCluster(3, 1);
  const [primary, , , replica] = servers;
  for (const { admin } of servers) {
    admin.on('error', ignore);
    await admin.config('SET', 'repl-diskless-sync-delay', 0);
    if (detectionMs) await admin.config('SET', 'cluster-node-timeout', detectionMs);
  }
  await replica.admin.cluster('REPLICATE', primary.id);
  await isReplicated(primary);
  for (const { admin } of servers)
    await until('all to know the replica', async () => /slave/.test(await admin.cluster('NODES')));
  const client = new Cluster(addresses, { slotsRefreshInterval: 250, slotsRefreshTimeout: 250 }).on('error', ignore);
  return {
    client,
    primary,
    switchOver: () => replica.admin.cluster('FAILOVER'),
    stop: () => (client.disconnect(), stop()),
  };
}
