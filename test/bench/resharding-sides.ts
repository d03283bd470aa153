import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { createKeyMapper, parseSlots } from '@slotwise/placement';
import { followCluster, hasEnded, tableOf } from '@slotwise/protocol';
import { Cluster } from 'ioredis';
import { Bed } from '../harness/bed.ts';
import { makeCertificates } from '../harness/certificates.ts';
import { until } from '../harness/until.ts';
import { clusterOf, replicatedServer } from '../replicas/setup.ts';
import { redisCli, startRedisCluster } from './redis-cluster.ts';

// The sides of the resharding benchmark. Each has three nodes and a spare, with every setting at its default. `grow` gives
// the spare a quarter of the slots and `shrink` takes them back; `replace` swaps the third node and the spare.

export const { slotOf } = createKeyMapper({ type: 'crc16' });

/** A server frees the memory of flushed keys on another thread, which is not to slow the next measurement. */
const awaitFreeing = ({ admin }) =>
  until('memory to be freed', async () => /lazyfree_pending_objects:0\b/.test(await admin.info('memory')));

/** Other ways to run a node. Each gives the coordinator's environment, if it needs one, and starts a node's servers. */
export const SETUPS = {
  Plain: () => ({}),
  TLS() {
    const dir = mkdtempSync(join(tmpdir(), 'slotwise-'));
    process.on('exit', () => rmSync(dir, { recursive: true }));
    const { ca, cert, key } = makeCertificates(dir);
    const files = [`tls-cert-file ${cert}`, `tls-key-file ${key}`, 'tls-auth-clients no'];
    async function startNode(bed, id) {
      // The benchmark loads and counts the keys through the plain port.
      const server = await bed.server(id, { config: ({ port }) => [`tls-port ${port - 5000}`, ...files] });
      const url = server.url.replace('redis:', 'rediss:').replace(/:\d+$/, `:${server.port - 5000}`);
      return Object.assign(server, { node: { id, url } });
    }
    return { env: { SLOTWISE_REDIS_CA_FILE: ca }, startNode };
  },
  'Append-only file': () => ({ startNode: (bed, id) => bed.server(id, { config: ['appendonly yes'] }) }),
  Snapshots: () => ({ startNode: (bed, id) => bed.server(id, { config: ['save 3600 1'] }) }),
  'One managed replica': () => ({ startNode: replicatedServer }),
};

export async function startSlotwise(redis = {}, mover = 'auto', setup = {}) {
  const { env, keyMapping, startNode = (bed, id) => bed.server(id, redis) } = setup;
  const bed = await Bed.start({ env });
  const servers = await Promise.all(['n1', 'n2', 'n3', 'n4'].map((id) => startNode(bed, id)));
  const cluster = Object.assign(await clusterOf(bed, servers.slice(0, 3), { keyMapping }), { servers });
  const table = tableOf(await cluster.map());
  const adding = { addNodes: [cluster.server('n4').node] };
  const { url, token, pid } = bed.coordinator;

  let onEnd;
  followCluster({ url, token }, cluster.name, { migration: (event) => hasEnded(event) && onEnd(event) }).catch(
    () => {},
  );

  // Timed from asking for the plan to the end of clean-up.
  async function reshard(change) {
    const [{ state, reason }] = await Promise.all([
      new Promise((resolve) => (onEnd = resolve)),
      cluster.start({ ...change, mover }),
    ]);
    if (state !== 'completed') throw new Error(`The migration ${state}: ${reason}`);
  }

  let [serving, spare] = ['n3', 'n4'];
  return {
    pid,
    map: () => cluster.map(),
    servers: cluster.servers,
    ownerOf: (key) => cluster.server(table[slotOf(key)]),
    slotThatMoves: async () => parseSlots((await cluster.plan(adding)).moves[0].slots)[0],
    connect: () => cluster.connect(),
    grow: () => reshard(adding),
    shrink: () => reshard({ removeNodes: ['n4'] }),
    async replace() {
      await reshard({ addNodes: [cluster.server(spare).node], replaceNodes: { [serving]: spare } });
      [serving, spare] = [spare, serving];
    },
    settle: () => Promise.all(cluster.servers.map(awaitFreeing)),
    stop: () => bed.stop(),
  };
}

async function startRedisClusterSide(redis, changesOf) {
  const { servers, addresses, stop } = await startRedisCluster(3, 1, redis);
  // Otherwise the emptied node turns itself into a replica, and cannot be added again.
  for (const { admin } of servers) await admin.config('SET', 'cluster-allow-replica-migration', 'no');
  return {
    servers,
    ownerOf: (key) => servers[Math.floor((3 * (slotOf(key) + 0.5)) / 16_384)],
    slotThatMoves: async () => 0,
    async connect() {
      const client = new Cluster(addresses, { lazyConnect: true });
      await client.connect();
      return client;
    },
    settle: () => until('the nodes to agree', () => redisCli('--cluster', 'check', `127.0.0.1:${servers[0].port}`)),
    stop,
    ...changesOf(servers),
  };
}

/** Redis Cluster, resharded by redis-cli with its largest useful pipeline. */
export const startRedisCli = (redis) =>
  startRedisClusterSide(redis, (servers) => {
    const rebalance = (...options) =>
      redisCli('--cluster', 'rebalance', `127.0.0.1:${servers[0].port}`, '--cluster-pipeline', 1000, ...options);
    return {
      grow: () => rebalance('--cluster-use-empty-masters'),
      shrink: () => rebalance('--cluster-weight', `${servers[3].id}=0`),
    };
  });

/** Valkey 9 in cluster mode, resharded by its atomic slot migration. */
export const startAtomicMigration = (redis) =>
  startRedisClusterSide(redis, (servers) => {
    const edge = (index) => Math.round((index * 16_384) / 3);
    const quarterOf = (index) => ['SLOTSRANGE', edge(index), edge(index) + 1364];

    /** Resolves once the source has handed the slots over and deleted their keys. */
    async function migrate({ admin }, ...ranges) {
      await admin.call('CLUSTER', 'MIGRATESLOTS', ...ranges);
      for (; ; await sleep(5)) {
        const jobs = await admin.call('CLUSTER', 'GETSLOTMIGRATIONS');
        const states = jobs.map((job) => (Array.isArray(job) ? job[job.indexOf('state') + 1] : job.state));
        if (states.includes('failed')) throw new Error(`A slot migration failed: ${JSON.stringify(jobs)}`);
        if (states.every((state) => state === 'success')) return;
      }
    }

    let [serving, spare] = servers.slice(2);
    return {
      grow: () => Promise.all([0, 1, 2].map((index) => migrate(servers[index], ...quarterOf(index), 'NODE', spare.id))),
      shrink: () => migrate(spare, ...[0, 1, 2].flatMap((index) => [...quarterOf(index), 'NODE', servers[index].id])),
      async replace() {
        await migrate(serving, 'SLOTSRANGE', edge(2), 16_383, 'NODE', spare.id);
        [serving, spare] = [spare, serving];
      },
    };
  });
