import { connect } from '@slotwise/client';
import slotOf from 'cluster-key-slot';
import { Cluster, Redis } from 'ioredis';
import { bareClient } from './bare-client.ts';
import { times } from './sdk-workloads.ts';

// Each peer gives the same operations, done in the fastest way that it offers. One that it lacks is left out.

const LUA = `local n = redis.call('incr', KEYS[1]) redis.call('pexpire', KEYS[1], ARGV[1]) return n`;

/** What ioredis, its Cluster and Slotwise spell alike. */
function likeIoredis(client) {
  client.defineCommand('limit', { numberOfKeys: 1, lua: LUA });
  return {
    get: (key) => client.get(key),
    set: (key, value) => client.set(key, value),
    setex: (key, value) => client.set(key, value, 'EX', 86_400),
    hincrby: (key) => client.hincrby(key, 'count', 1),
    hset: (key, fields) => client.hset(key, fields),
    hgetall: (key) => client.hgetall(key),
    mget: (keys) => client.mget(keys),
    pipeline: (keys, value) => batchOf(client.pipeline(), keys, value).exec(),
    multi: (key) => client.multi().incr(key).pexpire(key, 60_000).exec(),
    script: (key) => client.limit(key, 60_000),
    xadd: (key, value) => client.xadd(key, 'MAXLEN', '~', 100, '*', 'field', value),
    xrange: (key) => client.xrange(key, '-', '+', 'COUNT', 10),
    scan: () => countKeys(client.scanStream({ count: 1000 })),
  };
}

function batchOf(batch, keys, value) {
  for (let i = 0; i < keys.length; i++) {
    if (i % 2) batch.set(keys[i], value);
    else batch.get(keys[i]);
  }
  return batch;
}

/** A batch as separate calls, for a client that gathers them by itself. */
const byCalls = ({ get, set }) => ({
  mget: (keys) => Promise.all(keys.map((key) => get(key))),
  pipeline: (keys, value) => Promise.all(keys.map((key, i) => (i % 2 ? set(key, value) : get(key)))),
});

async function countKeys(...batchStreams) {
  let count = 0;
  await Promise.all(
    batchStreams.map(async (batches) => {
      for await (const keys of batches) count += keys.length;
    }),
  );
  return count;
}

async function ioredisCluster({ addresses }, enableAutoPipelining) {
  const client = new Cluster(addresses, { enableAutoPipelining, lazyConnect: true, redisOptions: { protocol: 2 } });
  await client.connect();
  const operations = likeIoredis(client);
  const nodes = client.nodes('master');
  const scan = () => countKeys(...nodes.map((node) => node.scanStream({ count: 1000 })));
  if (enableAutoPipelining) return { ...operations, ...byCalls(operations), scan };

  const addressesOfNodes = nodes.map(({ options }) => `${options.host}:${options.port}`);
  const owners = times(16_384, (slot) => addressesOfNodes.indexOf(client.slots[slot][0]));
  const perNode = async (keys, add) => {
    const pipelines = nodes.map((node) => node.pipeline());
    const places = keys.map((key, i) => {
      const owner = owners[slotOf(key)];
      return [owner, add(pipelines[owner], key, i).length - 1];
    });
    const replies = await Promise.all(pipelines.map((pipeline) => pipeline.exec()));
    return places.map(([owner, place]) => replies[owner][place][1]);
  };
  return {
    ...operations,
    mget: (keys) => perNode(keys, (pipeline, key) => pipeline.get(key)),
    pipeline: (keys, value) =>
      perNode(keys, (pipeline, key, i) => (i % 2 ? pipeline.set(key, value) : pipeline.get(key))),
    scan,
  };
}

async function nodeRedis({ addresses }) {
  const { createCluster } = await import('redis');
  const client = await createCluster({
    rootNodes: addresses.map((socket) => ({ socket })),
    RESP: 2,
    commandOptions: { timeout: undefined },
  }).connect();
  const nodes = await Promise.all(client.masters.map((master) => client.nodeClient(master)));
  const [sha] = await Promise.all(nodes.map((node) => node.scriptLoad(LUA)));
  const TRIM = { strategy: 'MAXLEN', strategyModifier: '~', threshold: 100 };
  const operations = {
    get: (key) => client.get(key),
    set: (key, value) => client.set(key, value),
    setex: (key, value) => client.setEx(key, 86_400, value),
    hincrby: (key) => client.hIncrBy(key, 'count', 1),
    hset: (key, fields) => client.hSet(key, fields),
    hgetall: (key) => client.hGetAll(key),
    multi: (key) => client.multi().incr(key).pExpire(key, 60_000).exec(),
    script: (key) => client.evalSha(sha, { keys: [key], arguments: ['60000'] }),
    xadd: (key, field) => client.xAdd(key, '*', { field }, { TRIM }),
    xrange: (key) => client.xRange(key, '-', '+', { COUNT: 10 }),
    scan: () => countKeys(...nodes.map((node) => node.scanIterator({ COUNT: 1000 }))),
  };
  return { ...operations, ...byCalls(operations) };
}

async function glide({ addresses }) {
  const { ClusterBatch, ClusterScanCursor, GlideClusterClient, Logger, Script } = await import('@valkey/valkey-glide');
  Logger.setLoggerConfig('error');
  const client = await GlideClusterClient.createClient({ addresses, requestTimeout: 10_000 });
  const script = new Script(LUA);
  async function* pages() {
    for (let cursor = new ClusterScanCursor(); !cursor.isFinished();) {
      const [next, keys] = await client.scan(cursor, { count: 1000 });
      cursor = next;
      yield keys;
    }
  }
  const trim = { method: 'maxlen', threshold: 100, exact: false };
  return {
    get: (key) => client.get(key),
    set: (key, value) => client.set(key, value),
    setex: (key, value) => client.set(key, value, { expiry: { type: 'EX', count: 86_400 } }),
    hincrby: (key) => client.hincrBy(key, 'count', 1),
    hset: (key, fields) => client.hset(key, fields),
    hgetall: (key) => client.hgetall(key),
    mget: (keys) => client.mget(keys),
    pipeline: (keys, value) => client.exec(batchOf(new ClusterBatch(false), keys, value), true),
    multi: (key) => client.exec(new ClusterBatch(true).incr(key).pexpire(key, 60_000), true),
    script: (key) => client.invokeScript(script, { keys: [key], args: ['60000'] }),
    xadd: (key, value) => client.xadd(key, [['field', value]], { trim }),
    xrange: (key) => client.xrange(key, '-', '+', { count: 10 }),
    scan: () => countKeys(pages()),
  };
}

async function twemproxy({ proxyPort }, enableAutoPipelining) {
  const quiet = { protocol: 2, enableReadyCheck: false, disableClientInfo: true, maintNotifications: 'disabled' };
  const client = new Redis({ host: '127.0.0.1', port: proxyPort, lazyConnect: true, enableAutoPipelining, ...quiet });
  await client.connect();
  // It has no SCRIPT LOAD, so the script gets to each server with keys that land there.
  await Promise.all(times(100, (i) => client.eval(LUA, 1, `load:${i}`, 1)));
  const lacking = Object.fromEntries(['multi', 'xadd', 'xrange', 'scan'].map((name) => [name, undefined]));
  return { ...likeIoredis(client), ...lacking };
}

export const PEERS = {
  slotwise: async ({ slotwise }) => likeIoredis(await connect(slotwise)),
  'other build': async ({ slotwise, otherBuild }) => likeIoredis(await (await import(otherBuild)).connect(slotwise)),
  bare: ({ barePorts }) => bareClient(barePorts, LUA),
  ioredis: (servers) => ioredisCluster(servers, false),
  'ioredis-auto': (servers) => ioredisCluster(servers, true),
  'node-redis': nodeRedis,
  glide,
  twemproxy: (servers) => twemproxy(servers, false),
  'twemproxy-auto': (servers) => twemproxy(servers, true),
};
