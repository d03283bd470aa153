import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { countUp, fill } from '../harness/keyspace.ts';
import { checks, clientReport, finding, findings, namesOn, startBed } from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed({ SLOTWISE_DOWN_AFTER_MS: '60000' })));
afterAll(() => bed.stop());

const sum = (values) => values.reduce((total, value) => total + value, 0);
const loadOf = ({ name }) => bed.api.getSlotLoad({ name });
const codes = async (cluster) => (await findings(cluster)).map(({ code }) => code);

const populate = ({ admin }, command, count) => admin.eval(`for i = 1, ${count} do redis.call(${command}) end`, 0);

test('a small cluster is measured exactly, without reserved keys or leftovers, and has nothing wrong', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const client = await cluster.connect();
  await fill(client, 20, { prefix: '{tag}' });
  await fill(client, 3000);
  await checks(cluster, 'n1', 10);
  await expect.poll(() => codes(cluster)).toEqual([]);

  const [stray] = await namesOn(cluster, 'n1', 1);
  await cluster.server('n2').admin.set(stray, 'x'.repeat(1e6));
  const load = await loadOf(cluster);
  expect(sum(load.keys)).toBe(3020);
  expect(load.keys[(await cluster.locate('tag')).slot]).toBeGreaterThanOrEqual(20);
  expect(load.biggestKeys.map(({ key }) => key)).not.toContain(stray);

  await cluster.migrate({ weights: { n1: 3 } });
  expect((await loadOf(cluster)).keys).toEqual(load.keys);
});

test('on a large node a sample finds the fat slot and every giant key, and invents no unevenness', async () => {
  const cluster = await bed.cluster({ nodes: 1 });
  const [n1] = cluster.servers;
  await populate(n1, "'SET', 'key:' .. i, 'value'", 300_000);
  const { nodes } = await cluster.plan({ weights: { n1: 2 } });
  expect(nodes[0].before.keys).toBeCloseTo(300_000, -3);
  const even = await loadOf(cluster);
  expect(sum(even.keys)).toBeCloseTo(300_000, -3);
  // The truth is 18.3 a slot, and scaling the sample would give up to 70.
  expect(Math.max(...even.keys)).toBeLessThan(40);

  await populate(n1, "'SET', '{fat}' .. i, 'value'", 30_000);
  for (const key of ['ranking:a', 'ranking:b', 'ranking:c'])
    await populate(n1, `'ZADD', '${key}', i, string.rep('m', 40) .. i`, 100_000);
  const { biggestKeys } = await cluster.plan({ addNodes: [(await bed.server('n2')).node], removeNodes: ['n1'] });
  expect(biggestKeys.slice(0, 3).map(({ type }) => type)).toEqual(['zset', 'zset', 'zset']);
  const load = await loadOf(cluster);
  expect(load.keys[(await cluster.locate('fat')).slot] / 30_000).toBeCloseTo(1, 0);
  const giants = load.biggestKeys.slice(0, 3);
  expect(giants.map(({ key, type }) => `${type} ${key}`).sort()).toEqual([
    'zset ranking:a',
    'zset ranking:b',
    'zset ranking:c',
  ]);
  expect(load.bytes[giants[0].slot] / giants[0].bytes).toBeCloseTo(1, 0);
  expect((await finding(cluster, 'big-key')).evidence).toContain('ranking:a');
  expect((await loadOf(cluster)).sampledAt).toBe((await loadOf(cluster)).sampledAt);
});

test('too few virtual nodes and uneven data come with plans that cure them', async () => {
  const ring = await bed.cluster({ nodes: 4, strategy: { type: 'ring', virtualNodes: 1 } });
  await ring.migrate((await finding(ring, 'few-virtual-nodes')).plan);
  expect(await codes(ring)).not.toEqual(expect.arrayContaining([expect.stringMatching(/virtual|slots/)]));

  const cluster = await bed.cluster({ nodes: 2 });
  const client = await cluster.connect();
  for (const key of await namesOn(cluster, 'n2', 100)) await client.set(key, 'x'.repeat(50_000));
  const uneven = await finding(cluster, 'uneven-memory');
  expect(uneven).toMatchObject({ node: 'n2', evidence: expect.stringMatching(/200% of its fair share/) });
  await cluster.migrate(uneven.plan);
  expect(await codes(cluster)).not.toEqual(expect.arrayContaining([expect.stringMatching(/memory|slots/)]));
});

test("a migration's own commands do not count as traffic", async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  await populate(cluster.server('n1'), "'HSET', 'key:' .. i, 'field', 1", 40_000);
  await checks(cluster, 'n1', 10);
  await cluster.migrate({ addNodes: [cluster.server('n2').node] });
  expect(sum((await loadOf(cluster)).callsPerSecond)).toBeLessThan(5000);
});

test("the SDK's sampling names a hot key, and every SDK is listed", async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const { name } = cluster;
  const counting = countUp(await cluster.connect({ name: 'checkout' }), ['celebrity'], 16);
  await expect
    .poll(() => finding(cluster, 'hot-key'), { interval: 500 })
    .toMatchObject({ title: 'The key celebrity is hot', remedy: expect.stringMatching(/near cache/) });
  const { slot, node } = await cluster.locate('celebrity');
  expect(await bed.api.getHotSpots({ name })).toMatchObject({
    keys: [{ key: 'celebrity', slot, node }],
    slots: [{ slot }],
  });
  const { load } = await cluster.plan({ weights: { n1: 2 } });
  expect(load.recentPeak).toBeGreaterThan(0);
  expect(load.recentAverage).toBeGreaterThan(0);
  await counting.stop();
  expect((await bed.api.listClients({ name })).items).toMatchObject([
    { name: 'checkout', mapVersion: 1, lag: 0, address: '127.0.0.1' },
  ]);
});

test('a lagging SDK, a hot slot, a program without the SDK and risky settings are each named', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const { name } = cluster;
  await cluster.migrate({ moves: [{ slots: '100', to: 'n2' }] });
  const report = clientReport({
    name: 'stuck',
    slotCalls: [
      [1, 9000],
      [2, 8000],
    ],
  });
  const lag = async () => {
    await bed.api.reportClient({ name, id: 'stuck', body: report });
    return finding(cluster, 'client-lag');
  };
  await expect
    .poll(lag, { interval: 250 })
    .toMatchObject({ evidence: expect.stringMatching(/stuck at 127.0.0.1 has 1/) });
  expect(await finding(cluster, 'hot-slot')).toMatchObject({ node: 'n1', plan: { moves: [{ slots: '1', to: 'n2' }] } });
  expect(await finding(cluster, 'uneven-traffic')).toMatchObject({ plan: { balanceBy: 'traffic' } });

  const { admin } = cluster.server('n1');
  await admin.config('SET', 'maxmemory', '1gb', 'maxmemory-policy', 'allkeys-lru');
  await admin.client('SETNAME', 'legacy-job');
  await admin.get('anything');
  expect(await finding(cluster, 'bypassing-client')).toMatchObject({
    node: 'n1',
    evidence: expect.stringMatching(/legacy-job at/),
  });
  expect(await finding(cluster, 'store-evicts')).toMatchObject({ node: 'n1' });
});

test('a full node, a failing disk, uneven slots and a paused migration are each named', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const { name } = cluster;
  await cluster.migrate({ moves: [{ slots: '0-3999', to: 'n2' }] });
  const window = { from: new Date(Date.now() + 3600_000).toISOString() };
  const { id } = await cluster.start((await finding(cluster, 'uneven-slots')).plan, { window });
  await bed.api.pauseMigration({ name, id });
  expect(await codes(cluster)).toContain('migration-paused');

  const { admin, dir } = cluster.server('n1');
  await admin.config('SET', 'maxmemory', 1);
  mkdirSync(join(dir, 'dump.rdb'));
  await admin.bgsave();
  await expect.poll(() => codes(cluster)).toEqual(expect.arrayContaining(['node-nearly-full', 'persistence-failing']));
});

test('a failed migration is named with its cause, and the ready plan finishes it', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const { name } = cluster;
  const [source, target] = cluster.servers;
  await fill(source.admin, 3000);
  const { id } = await cluster.start({ addNodes: [target.node] }, { maxBytesPerSecond: 100 });
  await cluster.waitFor({ id }, ({ keysCopied }) => keysCopied > 0);
  await target.admin.config('SET', 'maxmemory', 1);
  expect(await cluster.waitFor({ id })).toMatchObject({ state: 'failed' });
  await target.admin.config('SET', 'maxmemory', 0);

  const unfinished = await finding(cluster, 'migration-unfinished');
  expect(unfinished).toMatchObject({ severity: 'warning', evidence: expect.stringMatching(/^0 of its 8,192 .*OOM/) });
  expect(await cluster.migrate(unfinished.plan)).toMatchObject({ slotsMoved: 8192 });
  expect(await codes(cluster)).not.toContain('migration-unfinished');
  expect(await bed.api.checkCluster({ name })).toMatchObject({ keysScanned: 3000, strays: 0 });
});
