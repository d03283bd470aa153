import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram } from '@slotwise/cli/sandbox';
import { createApiClient } from '@slotwise/protocol';
import Sqlite from 'better-sqlite3';
import { afterEach, beforeEach, expect, test } from 'vitest';
import { countUp, fill, keysOn } from '../harness/keyspace.ts';
import {
  checks,
  clientReport,
  enabledUsers,
  finding,
  mapNode,
  namesOn,
  nodeView,
  problem,
  startBed,
  untilArmed,
  viewOf,
} from './setup.ts';

let bed;
beforeEach(async () => (bed = await startBed()));
afterEach(() => bed.stop());

const databaseFiles = () => readdirSync(bed.coordinator.dir).filter((file) => file.startsWith('slotwise.db'));

async function loseTheFile(replace = () => {}) {
  await bed.coordinator.kill();
  for (const file of databaseFiles()) rmSync(join(bed.coordinator.dir, file));
  replace();
  await bed.coordinator.start();
}

const restore = (body) => bed.api.restoreBackup({ body });
const limit = (size) => execFileSync('prlimit', ['--pid', String(bed.coordinator.pid), `--fsize=${size}:`]);
const keyCounts = (cluster) => Promise.all(cluster.servers.map(async (server) => (await keysOn(server)).length));

test('a backup brings back clusters, history and tokens, under traffic', async () => {
  const cluster = await bed.cluster({ nodes: 2, spares: 1 });
  const client = await cluster.connect();
  const migration = await cluster.migrate({ addNodes: [cluster.server('n3').node] });
  const viewer = await bed.api.createToken({ body: { name: 'viewer', role: 'viewer' } });
  const asViewer = createApiClient({ url: bed.coordinator.url, token: viewer.token });
  await expect(asViewer.getBackup({})).rejects.toMatchObject(problem('forbidden'));
  const counting = countUp(client, ['a', 'b', 'c'], 1);
  const [backup, map] = [await bed.api.getBackup({}), await cluster.map()];

  await loseTheFile();
  expect(await restore(backup)).toMatchObject({ clusters: [{ outcome: 'restored' }], tokensRestored: 2 });
  expect(await cluster.map()).toEqual(map);
  expect((await asViewer.getMigration({ name: cluster.name, id: migration.id })).state).toBe('completed');
  const actions = (await asViewer.listAudit({})).items.map(({ action }) => action);
  expect([actions[0], actions.at(-1)]).toEqual(['restoreBackup', 'createCluster']);
  await cluster.migrate({ removeNodes: ['n3'] });
  const { totals, errors } = await counting.stop();
  expect(errors).toEqual([]);
  expect((await client.mget('a', 'b', 'c')).map(Number)).toEqual(totals);

  await bed.api.revokeToken({ id: (await bed.api.listTokens({})).items.find(({ role }) => role === 'client').id });
  expect(await restore(backup)).toMatchObject({
    clusters: [{ outcome: 'skipped', detail: expect.stringMatching(/older/) }],
    tokensRestored: 0,
  });
  const cut = { ...backup, database: backup.database.slice(0, -40) };
  await expect(restore(cut)).rejects.toMatchObject(problem('invalid-request', /damaged or cut short/));
});

test('a revoked token stays revoked once the audit log has forgotten it, whichever backup comes first', async () => {
  const { name } = await bed.cluster({ nodes: 1 });
  const { id, token } = await bed.api.createToken({ body: { name: 'leaked', role: 'client', cluster: name } });
  const use = () => createApiClient({ url: bed.coordinator.url, token }).getMap({ name });
  const before = await bed.api.getBackup({});
  await bed.api.revokeToken({ id });
  await bed.coordinator.kill();
  new Sqlite(join(bed.coordinator.dir, 'slotwise.db')).exec('DELETE FROM audit').close();
  await bed.coordinator.start();
  const after = await bed.api.getBackup({});
  await restore(before);
  await expect(use()).rejects.toMatchObject(problem('unauthorized'));

  await loseTheFile();
  await restore(before);
  await use();
  for (const backup of [after, before]) {
    await restore(backup);
    await expect(use()).rejects.toMatchObject(problem('unauthorized'));
  }
});

test('an older backup changes nothing until it has caught up with the nodes', async () => {
  const cluster = await bed.cluster({ nodes: 2, spares: 1 });
  const { name } = cluster;
  const client = await cluster.connect();
  await fill(client, 1000);
  const backup = await bed.api.getBackup({});
  const n3 = cluster.server('n3');
  await bed.api.updateCluster({ name, body: { keyMapping: { type: 'crc16', spread: { 1: ['*'] } } } });
  await fill(await cluster.connect({ db: 1 }), 100);
  await cluster.migrate({ addNodes: [n3.node] });
  await bed.api.rotatePassword({ name, body: {} });
  const [map, counts] = [await cluster.map(), await keyCounts(cluster)];
  for (const { admin } of cluster.servers) {
    await expect.poll(async () => JSON.parse(await admin.get('slotwise:map')).version).toBe(map.version);
  }

  await loseTheFile();
  expect((await restore(backup)).clusters).toMatchObject([{ outcome: 'outdated', version: 1 }]);
  expect(await finding(cluster, 'file-outdated')).toMatchObject({ severity: 'critical' });
  await expect(bed.api.repairCluster({ name, body: { strays: 'delete' } })).rejects.toMatchObject(
    problem('node-map-newer'),
  );
  await expect(bed.api.rotatePassword({ name, body: {} })).rejects.toMatchObject(problem('node-map-newer'));
  await checks(cluster, 'n1', 5);
  expect((await cluster.map()).version).toBe(1);
  expect(await client.dbsize()).toBe(1000);

  await expect(bed.api.catchUp({ name, body: {} })).rejects.toMatchObject(problem('invalid-request', /n3 \(redis/));
  const counting = countUp(client, ['a', 'b', 'c'], 1);
  expect((await bed.api.catchUp({ name, body: { nodes: [n3.node] } })).outdated).toBeUndefined();
  const slots = ({ nodes }) => nodes.map(({ id, slots }) => [id, slots]);
  expect(slots(await cluster.map())).toEqual(slots(map));
  const fresh = await cluster.connect();
  await cluster.migrate({ removeNodes: ['n1'] });
  const { totals, errors } = await counting.stop();
  expect(errors).toEqual([]);
  expect((await fresh.mget('a', 'b', 'c')).map(Number)).toEqual(totals);
  expect(await fresh.dbsize()).toBe(counts.reduce((sum, count) => sum + count) + 3);
  await fresh.select(1);
  expect(await fresh.keys('key:*')).toHaveLength(100);
});

test('a file copied in mid-migration is not taken up again, which would purge the only copy', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const { name } = cluster;
  const client = await cluster.connect();
  await fill(client, 2000);
  const migration = await cluster.start({ addNodes: [cluster.server('n2').node] }, { maxBytesPerSecond: 100 });
  await cluster.waitFor(migration, ({ phase }) => phase === 'copy');
  const saved = join(cluster.server('n1').dir, 'saved');
  bed.coordinator.signal('SIGSTOP');
  cpSync(bed.coordinator.dir, saved, { recursive: true });
  bed.coordinator.signal('SIGCONT');
  await bed.api.throttleMigration({ name, id: migration.id, body: { maxBytesPerSecond: null } });
  await cluster.waitFor(migration);
  const [stray] = await namesOn(cluster, 'n2', 1);
  await cluster.server('n1').admin.set(stray, 'unexplained');
  const counts = await keyCounts(cluster);

  await loseTheFile(() => cpSync(saved, bed.coordinator.dir, { recursive: true }));
  expect((await cluster.waitFor(migration)).state).toBe('failed');
  expect((await viewOf(cluster)).outdated).toBe(true);
  await bed.api.catchUp({ name, body: {} });
  expect(await keyCounts(cluster)).toEqual(counts);
  expect(await finding(cluster, 'held-keys')).toMatchObject({ node: 'n1' });
  expect(await (await cluster.connect()).dbsize()).toBe(2000);
});

test("an old file is found out by the nodes' users, where their maps were evicted", async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [n1, n2] = cluster.servers;
  const saved = join(n1.dir, 'saved');
  await bed.coordinator.kill();
  cpSync(bed.coordinator.dir, saved, { recursive: true });
  await bed.coordinator.start();
  await cluster.migrate({ addNodes: [n2.node] });
  const users = await enabledUsers(n1);
  await bed.coordinator.kill();
  await n1.admin.del('slotwise:map');
  await loseTheFile(() => cpSync(saved, bed.coordinator.dir, { recursive: true }));
  await expect.poll(async () => (await viewOf(cluster)).outdated).toBe(true);
  expect(await enabledUsers(n1)).toEqual(users);
  expect((await bed.api.catchUp({ name: cluster.name, body: { nodes: [n2.node] } })).nodes).toMatchObject([
    { slots: 8192 },
    { slots: 8192 },
  ]);
});

test('the backup of a cluster that was deleted since does not touch its servers', async () => {
  const cluster = await bed.cluster({ nodes: 1, purpose: 'cache' });
  const [n1] = cluster.servers;
  const backup = await bed.api.getBackup({});
  await bed.api.deleteCluster({ name: cluster.name });
  await n1.restart();
  await n1.admin.set('new purpose', 1);
  expect((await restore(backup)).clusters).toMatchObject([{ outcome: 'outdated' }]);
  await expect(bed.api.catchUp({ name: cluster.name, body: {} })).rejects.toMatchObject(
    problem('confirmation-needed', /No node carries/),
  );
  await checks(cluster, 'n1', 3);
  expect(await n1.admin.keys('*')).toEqual(['new purpose']);
});

test('catching up overtakes the map that an SDK has, where the nodes have lost theirs', async () => {
  const cluster = await bed.cluster({ nodes: 1 });
  const { name } = cluster;
  const backup = await bed.api.getBackup({});
  await loseTheFile();
  await cluster.server('n1').restart();
  await restore(backup);
  await bed.api.reportClient({ name, id: 'ahead', body: clientReport({ mapVersion: 500 }) });
  await expect(bed.api.catchUp({ name, body: {} })).rejects.toMatchObject(problem('confirmation-needed'));
  expect((await bed.api.catchUp({ name, body: { force: true } })).version).toBeGreaterThan(500);
});

test.skipIf(!findProgram('prlimit'))('a disk that takes no more publishes nothing, and says why', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const client = await cluster.connect();
  const [key] = await namesOn(cluster, 'n2', 1);
  limit(0);
  await expect(bed.api.rotatePassword({ name: cluster.name, body: {} })).rejects.toMatchObject(
    problem('storage-failed', /disk is full/),
  );
  await cluster.server('n1').restart();
  await expect.poll(async () => (await nodeView(cluster, 'n1')).error).toMatch(/disk is full/);
  await checks(cluster, 'n1', 10);
  expect((await cluster.map()).version).toBe(1);
  expect(await cluster.server('n1').admin.get('slotwise:map')).toBeNull();
  expect((await enabledUsers(cluster.server('n1'))).length).toBeLessThanOrEqual(2);
  expect(await client.set(key, 1)).toBe('OK');

  limit('unlimited');
  await untilArmed(cluster, 'n1');
  const { user } = await mapNode(cluster, 'n1');
  await bed.coordinator.restart();
  expect((await mapNode(cluster, 'n1')).user).toBe(user);
});

test.skipIf(!findProgram('prlimit'))('a failover that waits for the disk piles up no users on the heirs', async () => {
  await bed.stop();
  bed = await startBed({ SLOTWISE_FAILOVER_AFTER_MS: '300' });
  const cluster = await bed.cluster({ nodes: 2, purpose: 'cache' });
  limit(0);
  await cluster.server('n1').kill();
  await expect.poll(async () => (await finding(cluster, 'recovery-waiting'))?.evidence).toMatch(/disk is full/);
  await checks(cluster, 'n2', 20);
  // The observer, the data user, the one that every attempt means to publish, and at most one worker.
  expect((await enabledUsers(cluster.server('n2'))).length).toBeLessThanOrEqual(4);
  expect((await bed.api.getBackup({})).clusters).toMatchObject([{ version: 1 }]);
  limit('unlimited');
  await expect.poll(async () => (await mapNode(cluster, 'n1')).slots).toBe('');
});

test('a damaged file stops the start with what to do, and is left as it is', async () => {
  await bed.cluster({ nodes: 1 });
  await bed.coordinator.kill('SIGTERM');
  const file = join(bed.coordinator.dir, 'slotwise.db');
  const whole = readFileSync(file);
  for (const damaged of [
    Buffer.from(whole).fill(0xff, 3 * 4096, 5 * 4096),
    whole.subarray(0, 9000),
    Buffer.alloc(9000, 'text'),
  ]) {
    writeFileSync(file, damaged);
    await expect(bed.coordinator.start()).rejects.toThrow(/slotwise\.db: it is damaged.*slotwise restore/);
    expect(readFileSync(file).equals(damaged)).toBe(true);
  }
});
