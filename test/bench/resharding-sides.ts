import { createKeyMapper, parseSlots } from '@slotwise/placement';
import { followCluster, hasEnded, tableOf } from '@slotwise/protocol';
import { Cluster } from 'ioredis';
import { Bed } from '../harness/bed.ts';
import { until } from '../harness/until.ts';
import { redisCli, startRedisCluster } from './redis-cluster.ts';

// The two sides of the resharding benchmark. Each has three nodes and a spare, with every setting at its default.

export const { slotOf } = createKeyMapper({ type: 'crc16' });

export async function startSlotwise() {
  const bed = await Bed.start();
  const cluster = await bed.cluster({ spares: 1 });
  const table = tableOf(await cluster.map());
  const adding = { addNodes: [cluster.server('n4').node] };
  const { url, token, pid } = bed.coordinator;

  let onEnd;
  followCluster({ url, token }, cluster.name, { migration: (event) => hasEnded(event) && onEnd(event) }).catch(
    () => {},
  );

  // Timed from asking for the plan to the end of clean-up.
  async function reshard(change) {
    const [{ state, reason }] = await Promise.all([new Promise((resolve) => (onEnd = resolve)), cluster.start(change)]);
    if (state !== 'completed') throw new Error(`The migration ${state}: ${reason}`);
  }

  return {
    pid,
    map: () => cluster.map(),
    servers: cluster.servers,
    ownerOf: (key) => cluster.server(table[slotOf(key)]),
    slotThatMoves: async () => parseSlots((await cluster.plan(adding)).moves[0].slots)[0],
    connect: () => cluster.connect(),
    grow: () => reshard(adding),
    shrink: () => reshard({ removeNodes: ['n4'] }),
    settle: async () => {},
    stop: () => bed.stop(),
  };
}

export async function startPeer() {
  const { servers, addresses, stop } = await startRedisCluster(3, 1);
  // Otherwise the emptied node turns itself into a replica, and cannot be added again.
  for (const { admin } of servers) await admin.config('SET', 'cluster-allow-replica-migration', 'no');
  const rebalance = (...options) =>
    redisCli('--cluster', 'rebalance', `127.0.0.1:${servers[0].port}`, '--cluster-pipeline', 1000, ...options);

  return {
    servers,
    ownerOf: (key) => servers[Math.floor((3 * (slotOf(key) + 0.5)) / 16_384)],
    slotThatMoves: async () => 0,
    async connect() {
      const client = new Cluster(addresses, { lazyConnect: true });
      await client.connect();
      return client;
    },
    grow: () => rebalance('--cluster-use-empty-masters'),
    shrink: () => rebalance('--cluster-weight', `${servers[3].id}=0`),
    settle: () => until('the nodes to agree', () => redisCli('--cluster', 'check', `127.0.0.1:${servers[0].port}`)),
    stop,
  };
}
