// The findings on servers, their replicas, their keys and their other clients.
import { mkdirSync, rmdirSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { expect } from 'vitest';
import { slotwise } from '../../cli/run.ts';
import { TestCluster } from '../../harness/bed.ts';
import { fill } from '../../harness/keyspace.ts';
import { REDIS_8 } from '../../harness/newer-servers.ts';
import { until } from '../../harness/until.ts';
import { clusterOf, QUICK_SYNC, replicatedServer, untilInSync, untilPrimary } from '../../replicas/setup.ts';
import { checks, clientReport, finding, namesOn, untilArmed, untilStatus } from '../setup.ts';

/** Runs the last command that a finding's remedy spells out. */
const runCommand =
  (bed, ...more) =>
  async ({ remedy }) => {
    const words = remedy.split('slotwise ').at(-1).split(' ');
    expect(await slotwise(bed.coordinator, [...words, ...more])).toMatchObject({ code: 0 });
  };

/** A client that knows nothing of Slotwise, and has asked for a key. */
async function outsider(bed, { url }) {
  const redis = new Redis(url, { protocol: 2, retryStrategy: null, enableReadyCheck: false, connectionName: 'legacy' });
  bed.onStop(() => redis.disconnect());
  await redis
    .on('error', () => {})
    .get('a')
    .catch(String);
  return redis;
}

async function oneNode(bed, redis) {
  const cluster = await bed.cluster({ nodes: 1, redis });
  return { cluster, n1: cluster.server('n1'), admin: cluster.server('n1').admin };
}

const replicaOf = (bed, { port, password }, ...config) =>
  bed.server('other', { password, config: [`masterauth ${password}`, `replicaof 127.0.0.1 ${port}`, ...config] });

async function replicaDown(bed) {
  const n1 = await replicatedServer(bed, 'n1');
  const cluster = await clusterOf(bed, [n1]);
  await n1.replicas[0].kill();
  return { cluster, remedy: () => n1.replicas[0].start() };
}

async function unsealed(bed, name) {
  const servers = await Promise.all(['n1', 'n2'].map((id) => bed.server(id, { config: ['appendonly yes'] })));
  const other = new Redis(servers[0].url, { db: 1 });
  await other.set('kept', 'here');
  other.disconnect();
  await bed.api.createCluster({ body: { name, nodes: servers.map(({ node }) => node) } });
  return new TestCluster(bed, name, servers);
}

async function withStray(bed) {
  const cluster = await bed.cluster({ nodes: 2 });
  await checks(cluster, 'n2', 3);
  const [key] = await namesOn(cluster, 'n1', 1);
  await cluster.server('n2').admin.set(key, 'the only copy');
  return cluster;
}

export const CASES = {
  async 'node-down'(bed) {
    const { cluster, n1 } = await oneNode(bed);
    await n1.kill();
    // The only node cannot be dropped.
    return { cluster, remedy: () => n1.start(), shows: { remedy: expect.stringMatching(/cluster delete/) } };
  },
  async 'former-server'(bed) {
    const cluster = await bed.cluster({ nodes: 2 });
    const { name } = cluster;
    await cluster.server('n2').kill();
    await untilStatus(cluster, 'n2', 'down');
    await bed.api.dropNode({ name, id: 'n2', body: { acceptLossOf: 'n2' } });
    return { cluster, remedy: ({ id }) => bed.api.acknowledgeFinding({ name, id }), shows: { severity: 'info' } };
  },
  async 'node-nearly-full'(bed) {
    const { cluster, admin } = await oneNode(bed);
    await admin.config('SET', 'maxmemory', 1);
    return { cluster, remedy: () => admin.config('SET', 'maxmemory', '1gb') };
  },
  async 'store-evicts'(bed) {
    const { cluster, admin } = await oneNode(bed);
    await admin.config('SET', 'maxmemory', '1gb', 'maxmemory-policy', 'allkeys-lru');
    return { cluster, remedy: () => admin.config('SET', 'maxmemory-policy', 'noeviction'), shows: { node: 'n1' } };
  },
  async 'persistence-failing'(bed) {
    const { cluster, n1, admin } = await oneNode(bed);
    mkdirSync(join(n1.dir, 'dump.rdb'));
    await admin.bgsave();
    return { cluster, remedy: () => (rmdirSync(join(n1.dir, 'dump.rdb')), admin.bgsave()) };
  },
  async 'no-replica'(bed) {
    const n1 = await bed.server('n1', QUICK_SYNC);
    const config = [`sentinel monitor main 127.0.0.1 ${n1.port} 1`, `sentinel auth-pass main ${n1.password}`];
    const { url } = await bed.server('sentinel', { args: ['--sentinel'], config });
    await bed.api.createCluster({
      body: { name: 'watched', nodes: [{ ...n1.node, sentinel: { name: 'main', urls: [url] } }] },
    });
    return { cluster: new TestCluster(bed, 'watched', [n1]), remedy: () => replicaOf(bed, n1) };
  },
  'replica-down': replicaDown,
  'no-replica-in-sync': replicaDown,
  async 'foreign-replica'(bed) {
    const n1 = await replicatedServer(bed, 'n1');
    const cluster = await clusterOf(bed, [n1]);
    const { admin } = await replicaOf(bed, n1);
    const [managed] = n1.replicas;
    const remedy = () => admin.replicaof('127.0.0.1', managed.port);
    return { cluster, remedy, shows: { severity: 'warning' } };
  },
  async 'repeated-failovers'(bed) {
    const n1 = await replicatedServer(bed, 'n1');
    const cluster = await clusterOf(bed, [n1]);
    for (const dying of [n1, ...n1.replicas, n1]) {
      await untilInSync(cluster, 'n1');
      expect(await finding(cluster, 'repeated-failovers')).toBeUndefined();
      await dying.restart();
      await untilPrimary(cluster, 'n1', dying === n1 ? n1.replicas[0] : n1);
    }
    return { cluster, remedy: ({ id }) => bed.api.acknowledgeFinding({ name: cluster.name, id }) };
  },
  async 'starts-as-replica'(bed) {
    const n1 = await bed.server('n1', QUICK_SYNC);
    const replica = await replicaOf(bed, n1);
    await until('the replica to sync', async () => /link_status:up/.test(await replica.admin.info('replication')));
    n1.node.replicas = [{ url: replica.url }];
    const cluster = await clusterOf(bed, [n1], { accept: ['starts-as-replica'] });
    return { cluster, remedy: ({ id }) => bed.api.acknowledgeFinding({ name: cluster.name, id }) };
  },
  async 'replica-settings'(bed) {
    const n1 = await replicatedServer(bed, 'n1');
    const cluster = await clusterOf(bed, [n1]);
    const { admin } = n1.replicas[0];
    await admin.config('SET', 'maxmemory', '50mb');
    return { cluster, remedy: () => admin.config('SET', 'maxmemory', 0), shows: { severity: 'warning' } };
  },
  async 'client-does-not-count'(bed) {
    const cluster = await clusterOf(bed, [await replicatedServer(bed, 'n1')]);
    const report = (fields) => bed.api.reportClient({ name: cluster.name, id: 'old', body: clientReport(fields) });
    await report({});
    return { cluster, remedy: () => report({ countsWrites: true }) };
  },
  async 'replica-has-lost-keys'(bed) {
    const n1 = await replicatedServer(bed, 'n1');
    const [replica] = n1.replicas;
    const cluster = await clusterOf(bed, [n1]);
    const client = await cluster.connect();
    await fill(client, 100);
    await replica.admin.save();
    await replica.kill();
    await n1.admin.flushdb();
    await replica.start();
    async function remedy(raised) {
      // The primary gets fuller than the replica, which must not make the replica's keys any less wanted.
      await client.mset(Object.fromEntries(Array.from({ length: 200 }, (_, index) => [`later:${index}`, 1])));
      await checks(cluster, 'n1', 20);
      const command = /slotwise (node promote .*)/.exec(raised.remedy)[1];
      expect(await slotwise(bed.coordinator, command.split(' '))).toMatchObject({ code: 0 });
      await untilArmed(cluster, 'n1', replica);
      expect(await client.dbsize()).toBe(100);
    }
    return { cluster, remedy, shows: { severity: 'critical' } };
  },
  async 'keys-lost'(bed) {
    const { cluster, n1 } = await oneNode(bed);
    await fill(await cluster.connect(), 100);
    await checks(cluster, 'n1', 10);
    await n1.restart();
    async function remedy() {
      await untilArmed(cluster, 'n1');
      await fill(await cluster.connect(), 100);
      const refilled = await until('the keys to be counted', async () => {
        const now = await finding(cluster, 'keys-lost');
        return /If you have restored them/.test(now.remedy) && now;
      });
      await runCommand(bed)(refilled);
    }
    return { cluster, remedy, shows: { severity: 'critical' } };
  },
  async 'stray-keys'(bed) {
    const cluster = await withStray(bed);
    return { cluster, remedy: runCommand(bed, '--yes') };
  },
  async 'held-keys'(bed) {
    const cluster = await withStray(bed);
    await bed.api.repairCluster({ name: cluster.name, body: {} });
    return { cluster, remedy: runCommand(bed, '--yes') };
  },
  async 'vector-updates-lost'(bed) {
    const cluster = await bed.cluster({ nodes: 1, redis: { ...REDIS_8, config: ['appendonly yes'] } });
    await (await cluster.connect()).call('VADD', 'vectors', 'VALUES', 2, 1, 0, 'element');
    return { cluster, remedy: ({ id }) => bed.api.acknowledgeFinding({ name: cluster.name, id }) };
  },
  async 'not-sealed'(bed) {
    return { cluster: await unsealed(bed, 'due'), remedy: runCommand(bed, '--yes'), shows: { severity: 'critical' } };
  },
  async 'seal-waiting'(bed) {
    const cluster = await unsealed(bed, 'waiting');
    const remedy = () => cluster.server('n1').admin.multi().select(1).flushdb().select(0).exec();
    return { cluster, remedy, shows: { evidence: expect.stringContaining('1 in database 1') } };
  },
  async 'bypassing-client'(bed) {
    const { cluster, n1 } = await oneNode(bed);
    const redis = await outsider(bed, n1);
    return { cluster, remedy: () => redis.quit(), shows: { evidence: expect.stringMatching(/legacy at/) } };
  },
  async 'refused-client'(bed) {
    const cluster = await bed.cluster({ nodes: 2 });
    const [n1] = cluster.servers;
    const redis = await outsider(bed, n1);
    return { cluster, remedy: () => (redis.disconnect(), n1.admin.acl('LOG', 'RESET')) };
  },
  async 'seal-saved-with-aof'(bed) {
    const cluster = await bed.cluster({ nodes: 2 });
    const [n1] = cluster.servers;
    await n1.admin.config('REWRITE');
    await n1.restart();
    await n1.admin.config('SET', 'appendonly', 'yes');
    return { cluster, remedy: () => n1.admin.config('REWRITE'), shows: { severity: 'critical', node: 'n1' } };
  },
  async 'default-user-off'(bed) {
    const config = ['appendonly yes', ...QUICK_SYNC.config];
    const cluster = await bed.cluster({ nodes: 1, spares: 1, redis: { config } });
    const [n1, n2] = cluster.servers;
    const { admin } = await replicaOf(bed, n1, 'masteruser default');
    await until('the replica to sync', async () => /master_link_status:up/.test(await admin.info('replication')));
    await cluster.migrate({ addNodes: [n2.node], accept: ['outside-clients', 'durability'] });
    async function remedy() {
      await admin.config('SET', 'masteruser', 'tester');
      await admin.client('KILL', 'TYPE', 'master');
    }
    return { cluster, remedy };
  },
};
