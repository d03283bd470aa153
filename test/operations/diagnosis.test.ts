import { createKeyMapper, homeSlot } from '@slotwise/placement';
import { tableOf } from '@slotwise/protocol';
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

test('a plan predicts what homes and whole databases hold, and an unlisted database is not looked at', async () => {
  const spread = { 0: ['cache:*'], 1: [], 2: ['*'] };
  const cluster = await bed.cluster({ nodes: 1, spares: 1, keyMapping: { type: 'crc16', spread } });
  const [n1, n2] = cluster.servers;
  const inDb = (db, script) => n1.admin.eval(`redis.call('SELECT', ${db}) ${script}`, 0);
  const set = (db, prefix, count, size) =>
    inDb(db, `for i = 1, ${count} do redis.call('SET', '${prefix}' .. i, string.rep('v', ${size})) end`);
  await Promise.all([set(0, 'cache:', 40_000, 50), set(0, 'user:', 40_000, 100), set(1, 'job:', 30_000, 20)]);
  await Promise.all([set(2, 'session:', 300, 500), set(1, 'giant', 1, 2e6), set(3, 'foreign:', 2, 3e6)]);
  await inDb(2, "redis.call('SET', 'slotwise:position', 1)");

  const plan = await cluster.plan({ addNodes: [n2.node], balanceBy: 'memory' });
  const load = await loadOf(cluster);
  expect(load.biggestKeys[0]).toMatchObject({ key: 'giant1', db: 1, slot: homeSlot(1) });
  expect(load.biggestKeys[1]).toMatchObject({ key: expect.stringMatching(/^session:/), db: 2 });
  expect(sum(load.keys)).toBeCloseTo(110_301, -3);
  // The truth is 2.5 a slot. A home that counted as a slot like any other would make sampling noise look real.
  expect(Math.min(...load.keys)).toBeGreaterThan(0.5);

  const { items } = await bed.api.listDatabases({ name: cluster.name });
  expect(items).toMatchObject([
    { db: 0, spread: ['cache:*'], home: { slot: homeSlot(0), node: 'n1' } },
    { db: 1, spread: [], home: { keys: items[1].keys, bytes: items[1].bytes } },
    { db: 2, keys: 300, nodes: [{ id: 'n1', keys: 300 }] },
  ]);
  expect(items[0].home.keys / 40_000).toBeCloseTo(1, 1);
  const moving = [0, 1].filter((db) => tableOf(plan)[homeSlot(db)] === 'n2');
  expect(plan.homes).toMatchObject(moving.map((db) => ({ db, from: 'n1', to: 'n2' })));
  expect(plan.homes[0].keys / [40_000, 30_000][moving[0]]).toBeCloseTo(1, 1);

  const real = new Map(plan.nodes.map(({ id }) => [id, { keys: 0, bytes: 0 }]));
  const table = tableOf(plan);
  for (const db of [0, 1, 2]) {
    const { slotOf } = createKeyMapper({ type: 'crc16', spread }, db);
    const sizes = `local all = {} for _, key in ipairs(redis.call('KEYS', '*')) do all[key] = redis.call('MEMORY', 'USAGE', key) end`;
    for (const [key, bytes] of Object.entries(JSON.parse(await inDb(db, `${sizes} return cjson.encode(all)`)))) {
      real.get(table[slotOf(key)]).keys++;
      real.get(table[slotOf(key)]).bytes += bytes;
    }
  }
  for (const { id, after } of plan.nodes) {
    expect(after.keys / real.get(id).keys).toBeCloseTo(1, 1);
    expect(after.bytes / real.get(id).bytes).toBeCloseTo(1, 1);
  }
  expect(real.get('n1').bytes / sum([...real.values()].map(({ bytes }) => bytes))).toBeCloseTo(0.5, 1);
});

test('the advice on busy and crowded homes is what can help, and metrics and hot keys name the database', async () => {
  const spread = { 0: [], 1: [], 2: [] };
  const cluster = await bed.cluster({ nodes: 2, keyMapping: { type: 'crc16', spread } });
  const { name } = cluster;
  for (const db of [0, 1, 2]) {
    await fill(await cluster.connect({ db }), 100, { prefix: `part${'abc'[db]}:`, value: () => 'x'.repeat(7000) });
  }
  const slot = homeSlot(1);
  const views = Array.from({ length: 19 }, (_, n) => ({ key: `view:${n}`, db: 1, slot, calls: 10 }));
  const hotKeys = [{ key: 'queue', db: 1, slot, calls: 1e5 }, ...views];
  await bed.api.reportClient({ name, id: 'app', body: clientReport({ hotKeys, slotCalls: [[slot, 1e6]] }) });

  const found = await findings(cluster);
  expect(found.flatMap(({ code }) => /^(big|hot|uneven)-.*/.exec(code)?.[0] ?? []).sort()).toEqual([
    'big-home',
    'hot-key',
    'uneven-memory',
  ]);
  const of = (wanted) => found.find(({ code }) => code === wanted);
  expect(of('hot-key').title).toBe('The key queue in database 1 is hot');
  expect(of('big-home')).toMatchObject({ evidence: expect.stringMatching(/of the traffic/) });
  expect(of('big-home').plan.keyMapping.spread).toEqual({ ...spread, 1: ['view:*'] });
  // Three equal homes on two nodes cannot be balanced.
  expect(of('uneven-memory').remedy).toMatch(/^Spread part[abc]:\*/);

  const { node } = await bed.api.locate({ name, query: { key: 'any', db: 2 } });
  const headers = { authorization: `Bearer ${bed.coordinator.token}` };
  const metrics = async () => (await fetch(`${bed.coordinator.url}/metrics`, { headers })).text();
  for (const gauge of ['node_db', 'node_home'])
    await expect.poll(metrics).toContain(`slotwise_${gauge}_keys{cluster="${name}",db="2",node="${node}"} 100\n`);

  // The report's slots were those of the former mapping.
  await cluster.migrate(of('big-home').plan);
  expect((await bed.api.getHotSpots({ name })).keys.map(({ key }) => key)).not.toContain('view:0');
});

test("a migration's own commands do not count as traffic", async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  await populate(cluster.server('n1'), "'HSET', 'key:' .. i, 'field', 1", 40_000);
  await checks(cluster, 'n1', 10);
  await cluster.migrate({ addNodes: [cluster.server('n2').node] });
  const traffic = async () => sum((await loadOf(cluster)).callsPerSecond);
  expect(await traffic()).toBeLessThan(1000);
  // Asking for the load has sampled the keys, which these checks take in.
  await checks(cluster, 'n2', 3);
  expect(await traffic()).toBeLessThan(1000);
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
