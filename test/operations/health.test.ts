import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, expect, test } from 'vitest';
import { TestCluster } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';
import {
  checks,
  enabledUsers,
  finding,
  mapNode,
  namesOn,
  nodeView,
  problem,
  relayedServer,
  staleConnection,
  startBed,
  untilArmed,
  untilStatus,
  viewOf,
} from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed()));
afterEach(() => bed.clear());
afterAll(() => bed.stop());

test('a node that hangs goes down, delays no other, and comes up again', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  await fill(await cluster.connect(), 100);
  await expect
    .poll(async () => (await viewOf(cluster)).nodes.reduce((sum, { stats }) => sum + stats?.keys, 0))
    .toBe(100);

  cluster.server('n1').signal('SIGSTOP');
  await untilStatus(cluster, 'n1', 'down');
  await checks(cluster, 'n2', 5);
  await expect.poll(async () => (await viewOf(cluster)).health).toBe('degraded');
  expect(await finding(cluster, 'node-down')).toMatchObject({ node: 'n1', severity: 'critical' });

  cluster.server('n1').signal('SIGCONT');
  await expect.poll(async () => (await viewOf(cluster)).health).toBe('healthy');
  expect((await cluster.map()).version).toBe(1);
});

test('a store node that restarts without persistence serves again, and its loss is reported', async () => {
  const cluster = await bed.cluster({ nodes: 1 });
  await fill(await cluster.connect(), 100);
  await checks(cluster, 'n1', 2);
  await cluster.server('n1').restart();
  await untilArmed(cluster, 'n1');
  await expect
    .poll(() => finding(cluster, 'keys-lost'))
    .toMatchObject({ evidence: expect.stringMatching(/had 100, and 0/) });
});

test('a broken connection is no outage', async () => {
  const patient = await startBed({ SLOTWISE_DOWN_AFTER_MS: '60000' });
  bed.onStop(() => patient.stop());
  const server = await relayedServer(patient, 'n1');
  await patient.api.createCluster({ body: { name: 'blips', nodes: [server.node] } });
  const cluster = new TestCluster(patient, 'blips', [server]);
  await untilStatus(cluster, 'n1', 'up');
  let refused = 0;
  server.relay.server.on('connection', () => refused++);
  server.cutOff();
  await expect.poll(() => refused).toBeGreaterThan(5);
  expect((await nodeView(cluster, 'n1')).status).toBe('up');
  server.heal();
  await checks(cluster, 'n1', 2);
  expect(patient.coordinator.output).not.toContain('Node down');
});

test('a restarted store node serves again, without the keys and users that its files brought back', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const n1 = cluster.server('n1');
  const client = await cluster.connect();
  const [staying, leaving] = await namesOn(cluster, 'n1', 2);
  await client.mset(staying, 'kept', leaving, 'old');
  const { user: retired } = await mapNode(cluster, 'n1');
  await n1.admin.save();
  await n1.admin.config('REWRITE');
  await cluster.migrate({ moves: [{ slots: String((await cluster.locate(leaving)).slot), to: 'n2' }] });
  await client.set(leaving, 'new');

  await n1.restart();
  await untilArmed(cluster, 'n1');
  expect(await client.mget(staying, leaving)).toEqual(['kept', 'new']);
  expect(await enabledUsers(n1)).not.toContain(retired);
  await expect.poll(async () => (await keysOn(n1)).map(String)).toEqual([staying]);
  const audited = async () => (await bed.api.listAudit({ query: { cluster: cluster.name } })).items;
  await expect.poll(audited).toContainEqual(expect.objectContaining({ actor: 'coordinator', action: 'rearmNode' }));
});

test('a store node that restarts from a snapshot made before its cluster keeps every key of it', async () => {
  const [n1, n2] = await Promise.all([bed.server('n1'), bed.server('n2')]);
  await fill(n1.admin, 200);
  await n1.admin.save();
  await bed.api.createCluster({ body: { name: 'adopted', nodes: [n1.node] } });
  const cluster = new TestCluster(bed, 'adopted', [n1, n2]);
  await cluster.migrate({ addNodes: [n2.node] });
  await n1.restart();
  await untilArmed(cluster, 'n1');
  await checks(cluster, 'n1', 5);
  expect(await keysOn(n1)).toHaveLength(200);
  expect(await finding(cluster, 'held-keys')).toMatchObject({ node: 'n1' });
  expect(await (await cluster.connect()).dbsize()).toBe(200);
});

test('a cache node that starts empty is armed, though a program without the SDK wrote to it first', async () => {
  const server = await relayedServer(bed, 'n1');
  await bed.api.createCluster({ body: { name: 'raced', purpose: 'cache', nodes: [server.node] } });
  server.cutOff();
  await server.restart();
  await server.admin.set('heartbeat', 1);
  server.heal();
  await untilArmed(new TestCluster(bed, 'raced', [server]), 'n1');
  expect(await keysOn(server)).toEqual([]);
});

test('a cache node that loses its users or its map gets them back and keeps its keys', async () => {
  const cluster = await bed.cluster({ nodes: 1, purpose: 'cache' });
  const n1 = cluster.server('n1');
  const client = await cluster.connect();
  await client.set('key', 'value');
  const { user } = await mapNode(cluster, 'n1');
  await n1.admin.acl('DELUSER', ...(await enabledUsers(n1)));
  await expect.poll(async () => (await mapNode(cluster, 'n1')).user).not.toBe(user);
  expect(await client.get('key')).toBe('value');

  await n1.admin.del('slotwise:map');
  await expect.poll(async () => JSON.parse(await n1.admin.get('slotwise:map'))).toMatchObject(await cluster.map());
});

test('a paused migration does not hold up re-arming, and retired users go once unused', async () => {
  const cluster = await bed.cluster({ nodes: 2, spares: 1 });
  const client = await cluster.connect();
  await fill(client, 2000);
  const migration = await cluster.start({ addNodes: [cluster.server('n3').node] }, { maxBytesPerSecond: 100 });
  await cluster.waitFor(migration, ({ phase }) => phase === 'copy');
  await bed.api.pauseMigration({ name: cluster.name, id: migration.id });

  const n1 = cluster.server('n1');
  const { user } = await mapNode(cluster, 'n1');
  await n1.admin.acl('SETUSER', user, 'off');
  await expect.poll(async () => (await mapNode(cluster, 'n1')).user).not.toBe(user);
  await fill(client, 2000);
  await expect.poll(() => n1.admin.acl('USERS')).not.toContain(user);
  await bed.api.abortMigration({ name: cluster.name, id: migration.id });
  await cluster.waitFor(migration);
});

test('a node that is made a replica serves no stale read', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const stale = await staleConnection(cluster, 'n1');
  await cluster.server('n1').admin.replicaof('127.0.0.1', cluster.server('n2').port);
  await expect.poll(async () => (await nodeView(cluster, 'n1')).error).toMatch(/has become a replica/);
  await expect(stale.get('key')).rejects.toThrow(/NOPERM|closed/);

  await cluster.server('n1').admin.replicaof('NO', 'ONE');
  await untilStatus(cluster, 'n1', 'up');
  expect(await (await cluster.connect()).set('key', 1)).toBe('OK');
});

test("servers that come back at each other's addresses lose no key", async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  await fill(await cluster.connect(), 200);
  const [n1, n2] = cluster.servers;
  await Promise.all([n1.admin.save(), n2.admin.save()]);
  const ofN2 = (await keysOn(n2)).length;
  await n1.kill();
  copyFileSync(join(n2.dir, 'dump.rdb'), join(n1.dir, 'dump.rdb'));
  await n1.start();
  await expect.poll(async () => (await nodeView(cluster, 'n1')).error).toMatch(/data, of node n2/);
  await checks(cluster, 'n1', 3);
  expect(await keysOn(n1)).toHaveLength(ofN2);
  expect(await enabledUsers(n1)).toEqual([]);
});

test("a node with another cluster's map is left alone", async () => {
  const cluster = await bed.cluster({ nodes: 1, purpose: 'cache' });
  const other = await bed.cluster({ nodes: 1 });
  await (await other.connect()).set('theirs', 1);
  const [n1, donor] = [cluster.server('n1'), other.server('n1')];
  await donor.admin.save();
  await n1.kill();
  copyFileSync(join(donor.dir, 'dump.rdb'), join(n1.dir, 'dump.rdb'));
  await n1.start();
  await expect.poll(async () => (await nodeView(cluster, 'n1')).error).toMatch(/belongs to another cluster/);
  expect(await n1.admin.get('theirs')).toBe('1');
  expect((await viewOf(cluster)).health).toBe('down');
});

test('a timing that is no number stops the start, and is named', async () => {
  await expect(startBed({ SLOTWISE_DOWN_AFTER_MS: '3s' })).rejects.toThrow(/SLOTWISE_DOWN_AFTER_MS must be/);
  await expect(bed.api.getHistory({ name: 'none' })).rejects.toMatchObject(problem('cluster-not-found'));
});
