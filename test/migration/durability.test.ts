import { once } from 'node:events';
import { createConnection } from 'node:net';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed, TestCluster } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';

const SNAPSHOTS = ['save 3600 1'];
const HIDDEN = [...SNAPSHOTS, 'rename-command CONFIG ""'];
const log = (fsync) => ['appendonly yes', `appendfsync ${fsync}`];

let bed;
let made = 0;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

/** A cluster of n1 alone, and the change that splits it onto n2. */
async function pair(sourceConfig = [], targetConfig = [], settings = {}) {
  const source = await bed.server('n1', { config: sourceConfig });
  const target = await bed.server('n2', { config: targetConfig });
  const name = `pair${++made}`;
  await bed.api.createCluster({ body: { name, nodes: [source.node], ...settings } });
  return { source, target, cluster: new TestCluster(bed, name, [source, target]), split: { addNodes: [target.node] } };
}

const checkOf = async (cluster, change, name) =>
  (await cluster.plan(change)).checks.find((check) => check.name === name);

async function replicate({ port, password, admin }) {
  await admin.config('SET', 'repl-diskless-sync-delay', 0);
  await bed.server('replica', { config: [`replicaof 127.0.0.1 ${port}`, `masterauth ${password}`] });
  await expect.poll(() => admin.info('replication')).toMatch(/state=online/);
}

test.each([
  ['snapshots', 'nothing', 'fail', SNAPSHOTS, []],
  ['a log', 'snapshots', 'fail', log('everysec'), SNAPSHOTS],
  ['a synced log', 'a less synced one', 'fail', log('always'), log('everysec')],
  ['hidden settings', 'nothing', 'fail', HIDDEN, []],
  ['snapshots', 'hidden settings', 'warn', SNAPSHOTS, HIDDEN],
  ['snapshots', 'a log', 'pass', SNAPSHOTS, log('everysec')],
])('durability from %s to %s: %s', async (_from, _to, verdict, sourceConfig, targetConfig) => {
  const { cluster, split } = await pair(sourceConfig, targetConfig);
  expect(await checkOf(cluster, split, 'durability')).toMatchObject({ verdict });
});

test('a target with fewer replicas fails the plan of a store, and nothing of the kind fails that of a cache', async () => {
  const store = await pair();
  await replicate(store.source);
  expect(await checkOf(store.cluster, store.split, 'durability')).toMatchObject({
    verdict: 'fail',
    message: expect.stringContaining('fewer replicas'),
  });
  const cache = await pair(SNAPSHOTS, ['maxmemory 50mb', 'maxmemory-policy allkeys-lru'], { purpose: 'cache' });
  expect((await cache.cluster.plan(cache.split)).startable).toBe(true);
});

test('a target that hides its settings has the copy on its disk when the source lets go', async () => {
  const { cluster, split, source, target } = await pair(HIDDEN, HIDDEN);
  await fill(await cluster.connect(), 1000);
  await cluster.migrate(split);
  await target.restart();
  expect((await keysOn(source)).length + (await keysOn(target)).length).toBe(1000);
});

test.each([
  ['small strings', (client) => fill(client, 120_000)],
  [
    'values that compress well',
    (client) => Promise.all(Array.from({ length: 120 }, (_, n) => client.hset(`h${n}`, 'f', 'x'.repeat(150_000)))),
  ],
  ['a big key', (client) => client.setrange('big', 20_000_000, 'end')],
])('the copy of %s stops before a store target evicts', async (_kind, write) => {
  const { cluster, source, target } = await pair([], ['maxmemory 8mb', 'maxmemory-policy allkeys-lru']);
  await write(await cluster.connect());
  const before = await source.admin.dbsize();
  const change = { addNodes: [target.node], removeNodes: ['n1'] };
  expect(await checkOf(cluster, change, 'eviction')).toMatchObject({ verdict: 'fail', node: 'n2' });

  const migration = await cluster.waitFor(await cluster.start({ ...change, accept: ['eviction', 'memory'] }));
  expect(migration).toMatchObject({ state: 'failed', reason: expect.stringContaining('near maxmemory') });
  expect(await target.admin.info('stats')).toMatch(/evicted_keys:0\r/);
  expect(await source.admin.dbsize()).toBe(before);
});

test('a backup tool that is attached to the target is not waited for', async () => {
  const { cluster, split, target } = await pair([], ['repl-diskless-sync-delay 600']);
  // This is how `redis-cli --rdb` asks for a snapshot.
  const tool = createConnection(target.port, '127.0.0.1').on('error', () => {});
  bed.onStop(() => tool.destroy());
  tool.write(`AUTH ${target.password}\r\nREPLCONF capa eof\r\nREPLCONF rdb-only 1\r\n`);
  await once(tool, 'data');
  tool.write('SYNC\r\n');
  await expect.poll(() => target.admin.info('replication')).toMatch(/connected_slaves:1/);
  expect(await cluster.migrate(split)).toMatchObject({ report: { kept: [] } });
});

test("a source's first replica does not make the copy begin again", async () => {
  const { cluster, split, source } = await pair();
  await fill(await cluster.connect(), 3000);
  const migration = await cluster.start(split, { maxBytesPerSecond: 1000 });
  await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
  await replicate(source);
  await bed.api.throttleMigration({ name: cluster.name, id: migration.id, body: { maxBytesPerSecond: null } });
  const { state, reason } = await cluster.waitFor(migration);
  expect([state, reason]).toEqual(['completed', undefined]);
});
