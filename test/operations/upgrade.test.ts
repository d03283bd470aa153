import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { createApiClient } from '@slotwise/protocol';
import { Redis } from 'ioredis';
import { afterEach, expect, test } from 'vitest';
import { KEY_COUNT, loadFixture } from '../fixtures/load.ts';
import { Bed } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';
import { provideRelease } from '../harness/release.ts';
import { connectAs, TESTER } from '../harness/users.ts';
import { clusterOf, replicatedServer } from '../replicas/setup.ts';
import { checks, finding, findings, problem, startBed, viewOf } from './setup.ts';

let bed;
afterEach(() => bed.stop());

async function load(fixture) {
  bed = await (fixture.endsWith('postgres') ? Bed.start({ coordinators: 1 }) : startBed());
  return loadFixture(bed, fixture);
}

const name = 'shop';
const indexes = Array.from({ length: KEY_COUNT }, (_, index) => index);
const listing = (spread) => ({ keyMapping: { type: 'crc16', spread } });
const placement = ({ nodes }) => nodes.map(({ id, slots }) => [id, slots]);
const oldest = (items, like) => items.slice(-like.length);

async function expectHistoryAndTokens({ answers, tokens }) {
  const as = (token) => createApiClient({ url: bed.coordinator.url, token });
  const viewer = as(tokens.viewer);
  await expect(as(tokens.revoked).listClusters({})).rejects.toMatchObject(problem('unauthorized'));
  expect(await viewer.listClusters({})).toMatchObject({ items: [{ name }] });
  expect(new Set((await bed.api.listTokens({})).items)).toEqual(new Set(answers.listTokens.items));
  for (const route of ['listMapVersions', 'listAudit']) {
    const { items } = answers[route];
    expect(oldest((await viewer[route]({ name })).items, items)).toMatchObject(items);
  }
  const first = answers.listMigrations.items.at(-1);
  expect((await viewer.listMigrations({ name })).items.at(-1)).toMatchObject(first);
  expect(await viewer.getPlan({ name, id: first.planId })).toMatchObject({ summary: first.summary });
}

async function expectEachKeyOnce(cluster, options) {
  const client = await cluster.connect(options);
  expect(await client.mget(indexes.map((index) => `key:${index}`))).toEqual(indexes.map((index) => `value ${index}`));
  const stored = async () => (await Promise.all(cluster.servers.map(keysOn))).flat().length;
  await expect.poll(stored).toBe(KEY_COUNT);
  for (const index of indexes) await client.set(`key:${index}`, `value ${index}`);
}

test.each([
  ['data folder', '0.1.0'],
  ['backup', '0.1.0'],
  ['data folder', '0.2.0'],
  ['backup', '0.2.0'],
  ['PostgreSQL database', '0.2.0'],
])('a %s of %s opens whole, and its migration can be reversed', async (kind, release) => {
  const fixture = await load(`${release}/${kind === 'PostgreSQL database' ? 'postgres' : 'idle'}`);
  const { cluster, answers } = fixture;
  if (kind === 'backup') {
    const report = await bed.api.restoreBackup({ body: fixture.readBackup() });
    expect(report).toMatchObject({ clusters: [{ outcome: 'restored' }], tokensRestored: 2 });
    // The backup was made before its own audit entry.
    answers.listAudit.items.shift();
  } else {
    await (bed.standbys ? fixture.openDump() : fixture.openDataFolder());
  }
  await expectHistoryAndTokens(fixture);
  expect(placement(await cluster.map())).toEqual(placement(answers.getMap));
  expect((await viewOf(cluster)).spares).toMatchObject([{ id: 'n3' }]);
  await expectEachKeyOnce(cluster);

  await cluster.migrate({ reverse: answers.listMigrations.items[0].id });
  expect(await keysOn(cluster.server('n1'))).toHaveLength(KEY_COUNT);
  // The rights that the seal took are on record, whichever release took them.
  const plain = connectAs('default', cluster.server('n1'));
  bed.onStop(() => plain.disconnect());
  await expect(plain.get('key:1')).rejects.toThrow('NOPERM');
  await bed.api.deleteCluster({ name, query: {} });
  expect(await plain.get('key:1')).toBe('value 1');
});

test('a program in database 1 of a cluster that 0.2.0 made is never touched', async () => {
  const fixture = await load('0.2.0/idle');
  const { cluster } = fixture;
  await fixture.openDataFolder();
  await bed.api.updateCluster({ name, body: { trustedUsers: [TESTER] } });
  const selects = async ({ admin }) => /cmdstat_select:calls=(\d+)/.exec(await admin.info('commandstats'))[1];
  for (const { id, tester } of cluster.servers) {
    await expect.poll(() => tester.get('key:1').then(() => true, String)).toBe(true);
    await tester.select(1);
    await fill(tester, 50, { value: () => id });
  }

  const [n3] = (await viewOf(cluster)).spares;
  const added = await cluster.migrate({ addSpares: [n3.id] });
  const removed = await cluster.migrate({ removeNodes: ['n1'], mover: 'scan' });
  expect([added, removed].map(({ sources }) => sources[0].mover)).toEqual(['stream', 'scan']);
  expect(await bed.api.checkCluster({ name })).toMatchObject({ keysScanned: KEY_COUNT, strays: 0 });
  await bed.api.repairCluster({ name, body: { strays: 'delete' } });
  expect(JSON.stringify(await findings(cluster))).not.toMatch(/stray|bypassing-client/);
  const counted = async () => (await viewOf(cluster)).nodes.reduce((sum, { stats }) => sum + stats.keys, 0);
  await expect.poll(counted).toBe(KEY_COUNT);
  await expectEachKeyOnce(cluster);
  expect((await cluster.map()).keyMapping.spread).toBeUndefined();
  await bed.api.deleteCluster({ name, query: {} });

  for (const server of cluster.servers) {
    const { id, tester } = server;
    expect(await tester.mget(await tester.keys('*'))).toEqual(Array(50).fill(id));
    // The server counts those in scripts too. The only one was the program's own.
    expect(await selects(server)).toBe('1');
  }
});

test('a client starts without a coordinator from the map that 0.2.0 cached', async () => {
  const fixture = await load('0.2.0/idle');
  await bed.coordinator.kill();
  await expectEachKeyOnce(fixture.cluster, { mapCacheFile: fixture.copyMapCache() });
});

test.each([
  ['0.1.0', 'frozen'],
  ['0.1.0', 'committed'],
  ['0.2.0', 'frozen'],
  ['0.2.0', 'committed'],
])('a migration that %s left %s completes', async (release, state) => {
  const fixture = await load(`${release}/${state}`);
  const { cluster, answers, servers } = fixture;
  const owned = answers.getMap.nodes.find(({ id }) => id === 'n3')?.slots;
  expect(state === 'frozen' ? answers.getMap.frozen : owned).toMatch(/\d/);
  const copies = servers.flatMap(({ keys }) => Object.keys(keys).filter((key) => key.startsWith('key:')));
  expect(copies.length).toBeGreaterThan(KEY_COUNT);

  await fixture.openDataFolder();
  const migration = await cluster.waitFor(answers.listMigrations.items[0]);
  expect(migration).toMatchObject({ state: 'completed', slotsMoved: migration.slotsTotal, report: { kept: [] } });
  expect((await cluster.map()).frozen).toBe('');
  expect((await viewOf(cluster)).nodes.map(({ slots }) => slots).sort()).toEqual([5461, 5461, 5462]);
  await expectHistoryAndTokens(fixture);
  await expectEachKeyOnce(cluster);
});

test('a source keeps what 0.1.0 had committed to a target that has since lost it', async () => {
  const fixture = await load('0.1.0/committed');
  const { cluster, answers } = fixture;
  const before = await keysOn(cluster.server('n1'));
  await cluster.server('n3').restart();
  await fixture.openDataFolder();
  const { report } = await cluster.waitFor(answers.listMigrations.items[0]);
  expect(report.kept).toContainEqual(expect.objectContaining({ node: 'n1' }));
  const everywhere = (await Promise.all(cluster.servers.map(keysOn))).flat().map(String);
  expect(everywhere).toEqual(expect.arrayContaining(before.map(String)));
});

test('a cluster that 0.1.0 split is sealed once no outside client uses it, and is a critical finding until then', async () => {
  const fixture = await load('0.1.0/idle');
  const { cluster } = fixture;
  const outsider = cluster.server('n1').admin.duplicate({ username: 'default' });
  bed.onStop(() => outsider.disconnect());
  await outsider.get('key:1');
  await fixture.openDataFolder();
  await checks(cluster, 'n1', 10);
  expect(await viewOf(cluster)).toMatchObject({ sealed: false });
  expect(await finding(cluster, 'not-sealed')).toMatchObject({ severity: 'critical' });
  expect((await finding(cluster, 'seal-waiting')).evidence).toContain('user default, last ran get');

  await Promise.all([outsider, ...cluster.servers.map(({ admin }) => admin)].map((client) => client.ping()));
  await expect.poll(async () => (await viewOf(cluster)).sealed).toBe(true);
  await expect.poll(() => outsider.get('key:1').catch(String)).toContain('NOPERM');
  expect(await finding(cluster, 'not-sealed')).toBeUndefined();
});

test('the command line, proxy and SDK of 0.2.0 work with more databases, until database 0 keeps keys at home', async () => {
  bed = await startBed();
  const { bin, folder } = provideRelease();
  const [n1, n2] = await Promise.all([replicatedServer(bed, 'n1'), bed.server('n2')]);
  const cluster = await clusterOf(bed, [n1], listing({ 1: ['*'] }));
  await fill(await cluster.connect({ db: 1 }), KEY_COUNT, { value: () => 'other' });
  expect(await cluster.map()).toMatchObject({ format: 2, nodes: [{ waitForReplica: true }] });
  const redis = new Redis((await cluster.proxy({ bin })).url);
  bed.onStop(() => redis.disconnect());
  await fill(redis, KEY_COUNT);

  const env = { SLOTWISE_URL: bed.url, SLOTWISE_TOKEN: bed.coordinator.token };
  const run = (...args) => promisify(execFile)(process.execPath, [bin, ...args], { env });
  await run('node', 'add', cluster.name, `n2=${n2.url}`, '--accept', 'durability', '--yes');
  expect(await redis.mget(indexes.map((index) => `key:${index}`))).toEqual(indexes.map((index) => `value ${index}`));
  const readBySdk = async (other) => {
    const program = `import { connect } from '@slotwise/client';
      const client = await connect(JSON.parse(process.argv[1]));
      console.log(await client.get('key:1'));
      client.disconnect();`;
    const args = ['--input-type=module', '--eval', program, JSON.stringify(await other.access())];
    return (await promisify(execFile)(process.execPath, args, { cwd: folder })).stdout.trim();
  };
  expect(await readBySdk(cluster)).toBe('value 1');
  await run('cluster', 'update', cluster.name, '--trusted-users', 'backup');
  expect(await (await cluster.connect({ db: 1 })).mget(indexes.map((index) => `key:${index}`))).toEqual(
    indexes.map(() => 'other'),
  );

  const atHome = await bed.cluster({ nodes: 1, ...listing({ 0: [] }) });
  expect(await atHome.map()).toMatchObject({ format: 3 });
  await Promise.all(
    [readBySdk(atHome), atHome.proxy({ bin }), run('exec', atHome.name, 'GET', 'key:1')].map((refused) =>
      expect(refused).rejects.toThrow(/not one that this SDK can read/),
    ),
  );
  await n2.kill();
  await expect(run('cluster', 'delete', cluster.name, '--yes')).rejects.toThrow(
    /stay sealed.*give --skip-unreachable/s,
  );
});
