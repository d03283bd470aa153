// These mostly wait, so they run side by side, each on a cluster of its own.
import { mkdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, test } from 'vitest';
import { fill, keysOn } from '../harness/keyspace.ts';
import { ALL_SERVERS, VALKEY_9 } from '../harness/newer-servers.ts';
import { crawl } from '../migration/crawl.ts';
import { checks, nodeView, startBed, viewOf } from '../operations/setup.ts';
import { clusterOf, QUICK_SYNC, replicatedServer, replicaStates, untilInSync, untilPrimary } from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed({ SLOTWISE_HEALTH_INTERVAL_MS: '200', SLOTWISE_DOWN_AFTER_MS: '3000' })));
afterAll(() => bed.stop());

const RUN_FOR_MS = `
local function now() local time = redis.call('TIME') return time[1] * 1000 + time[2] / 1000 end
local finish = now() + ARGV[1]
while now() < finish do end
return redis.call('INCR', KEYS[1])`;

const withConfig = (...lines) => ({ config: [...QUICK_SYNC.config, ...lines] });
const promotions = async ({ name }) =>
  (await bed.api.listAudit({ query: { cluster: name } })).items.filter(({ action }) => action === 'promoteReplica');

async function node(options, replicas = 1) {
  const primary = await replicatedServer(bed, 'n1', replicas, options);
  const cluster = await clusterOf(bed, [primary]);
  const client = await cluster.connect({ commandTimeout: 60_000 });
  await fill(client, 20);
  return { primary, replica: primary.replicas[0], cluster, client };
}

test.concurrent('a slow script causes no failover and takes effect, before and after it says BUSY', async ({
  expect,
}) => {
  const { cluster, client } = await node();
  for (const [run, ms] of [2500, 7000].entries()) expect(await client.eval(RUN_FOR_MS, 1, 'runs', ms)).toBe(run + 1);
  expect(await promotions(cluster)).toEqual([]);
});

test.concurrent('a primary that hangs is replaced, and the map says why', async ({ expect }) => {
  const { cluster, primary, replica } = await node();
  primary.signal('SIGSTOP');
  expect(await untilPrimary(cluster, 'n1', replica)).toMatchObject({ failedOverFromHang: true });
});

test.concurrent('a primary that restarts with another password is replaced', async ({ expect }) => {
  const own = await startBed();
  bed.onStop(() => own.stop());
  const primary = await replicatedServer(own, 'n1');
  const cluster = await clusterOf(own, [primary]);
  await own.coordinator.kill();
  await primary.restart();
  await primary.admin.config('SET', 'requirepass', 'another');
  await own.coordinator.start();
  expect(await untilPrimary(cluster, 'n1', primary.replicas[0])).toBeDefined();
});

const SAVING = withConfig('save 3600 1', 'enable-protected-configs yes');

async function breakDisk({ dir, admin }) {
  mkdirSync(join(dir, 'folder'));
  await admin.config('SET', 'dbfilename', 'folder');
  await admin.bgsave();
}

test.concurrent('a failed disk stops a migration, which would hold up the switchover', async ({ expect }) => {
  const [{ cluster, client, primary, replica }, n2] = await Promise.all([node(SAVING), bed.server('n2')]);
  const { migration } = await crawl(cluster, { addNodes: [n2.node], mover: 'scan', accept: ['durability'] });
  await breakDisk(primary);
  await untilPrimary(cluster, 'n1', replica);
  expect(await client.set('after', 1)).toBe('OK');
  expect(await cluster.waitFor(migration)).toMatchObject({ state: 'failed', reason: 'The disk of node n1 failed.' });
  expect(await client.dbsize()).toBe(321);
});

test.concurrent('a primary whose disk has failed hands over, and follows once the disk works', async ({ expect }) => {
  const { cluster, client, primary, replica } = await node(SAVING);
  await breakDisk(primary);
  await untilPrimary(cluster, 'n1', replica);
  expect(await client.set('after', 1)).toBe('OK');
  await expect.poll(async () => (await nodeView(cluster, 'n1')).replicas[0].error).toMatch(/disk/);
  expect([(await viewOf(cluster)).health, primary.running]).toEqual(['degraded', true]);

  await primary.admin.config('SET', 'dbfilename', 'dump.rdb');
  await primary.admin.save();
  await untilInSync(cluster, 'n1');
  expect(await primary.admin.get('after')).toBe('1');
});

test.concurrent('a node that refuses writes for memory is not healthy', async ({ expect }) => {
  const cluster = await bed.cluster({ nodes: 1 });
  const { admin } = cluster.server('n1');
  await admin.config('SET', 'maxmemory', 1);
  await expect.poll(() => viewOf(cluster)).toMatchObject({ health: 'degraded', nodes: [{ refusesWrites: 'memory' }] });
  await admin.config('SET', 'maxmemory', 0);
  await expect.poll(() => viewOf(cluster)).toMatchObject({ health: 'healthy' });
});

test.concurrent('a replica whose connection breaks is let in again, with no full sync', async ({ expect }) => {
  const { cluster, client, primary, replica } = await node();
  await replica.admin.client('KILL', 'TYPE', 'master');
  await client.set('after', 1);
  await expect.poll(() => replica.admin.get('after')).toBe('1');
  await untilInSync(cluster, 'n1');
  expect(await primary.admin.info('stats')).toMatch(/sync_full:1\r/);
});

test.concurrent.for([
  ['replica-serve-stale-data', 'no'],
  ['min-replicas-to-write', '1'],
])('a node with %s %s fails over, and keeps that setting', async ([name, value], { expect }) => {
  const { cluster, primary, replica } = await node();
  await Promise.all([primary, replica].map(({ admin }) => admin.config('SET', name, value)));
  await primary.kill();
  expect(await untilPrimary(cluster, 'n1', replica)).not.toHaveProperty('failedOverFromHang');
  expect(await keysOn(replica)).toHaveLength(20);
  expect(await replica.admin.config('GET', name)).toEqual([name, value]);
});

test.concurrent('a replica that is given priority 0 confirms no write and is not promoted', async ({ expect }) => {
  const { cluster, client, primary } = await node(QUICK_SYNC, 2);
  const [barred, other] = primary.replicas;
  await barred.admin.config('SET', 'replica-priority', 0);
  await expect.poll(() => barred.admin.info('replication')).toContain('master_link_status:down');
  await expect.poll(() => replicaStates(cluster, 'n1')).toEqual(['detached', 'in-sync']);
  expect((await nodeView(cluster, 'n1')).replicas[0].error).toMatch(/replica-priority 0/);
  await client.set('after', 1);
  await expect(bed.api.switchover({ name: cluster.name, id: 'n1', body: { to: barred.url } })).rejects.toThrow(
    /priority/,
  );

  await primary.kill();
  await untilPrimary(cluster, 'n1', other);
  await other.kill();
  await expect.poll(async () => (await nodeView(cluster, 'n1')).promotion).toBeDefined();
  expect(await promotions(cluster)).toHaveLength(1);
});

test.concurrent('a save that holds the login of a replica which is connecting is repeated without it', async ({
  expect,
}) => {
  const [primary, replica] = await Promise.all([
    bed.server('n1', withConfig('repl-diskless-sync-delay 60')),
    bed.server('n1'),
  ]);
  const cluster = await clusterOf(bed, [primary]);
  await bed.api.updateNode({ name: cluster.name, id: 'n1', body: { replicas: [{ url: replica.url }] } });
  await expect.poll(() => primary.admin.info('replication')).toContain('wait_bgsave');
  const [, user] = await replica.admin.config('GET', 'masteruser');
  await primary.admin.config('REWRITE');
  await expect.poll(() => readFileSync(join(primary.dir, 'redis.conf'), 'utf8')).toContain(`user ${user} off`);
});

for (const server of ALL_SERVERS.slice(1)) {
  const dualChannel = server === VALKEY_9 ? 'dual-channel-replication-enabled yes' : 'repl-rdb-channel yes';
  test
    .skipIf(server.missing)
    .concurrent(`${server.name} syncs and fails over with ${dualChannel}`, async ({ expect }) => {
      const options = { ...withConfig(dualChannel, 'rdb-key-save-delay 30000'), executable: server.executable };
      const { cluster, primary, replica } = await node(options);
      await primary.restart();
      await untilPrimary(cluster, 'n1', replica);
      await untilInSync(cluster, 'n1');
      await checks(cluster, 'n1', 2);
      expect(await keysOn(primary)).toHaveLength(20);
      expect(await replica.admin.info('stats')).toMatch(/sync_full:1\r/);
    });
}
