import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { TestCluster } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';
import {
  checks,
  finding,
  namesOn,
  problem,
  relayedServer,
  startBed,
  untilArmed,
  untilStatus,
  viewOf,
} from './setup.ts';

const SNAPSHOTS = { config: ['save 3600 1'] };

const TRUSTING = { trustedUsers: ['tester'] };

let bed;
beforeAll(async () => (bed = await startBed()));
afterEach(() => bed.clear());
afterAll(() => bed.stop());

const heldNames = async (server) => (await server.admin.keys('slotwise:held:*')).sort();
const repair = ({ name }, strays) => bed.api.repairCluster({ name, body: { strays } });
const slotOf = async (cluster, key) => String((await cluster.locate(key)).slot);
const purges = async ({ name }) =>
  (await bed.api.listAudit({ query: { cluster: name } })).items.flatMap(({ action, detail }) =>
    action === 'purgeKeys' ? detail : [],
  );

/** Runs `work` while the coordinator is down, and waits until it has taken the cluster's nodes back. */
async function unwatched(cluster, work) {
  await bed.coordinator.kill();
  await work();
  await bed.coordinator.start();
  for (const { id } of (await cluster.map()).nodes) await untilArmed(cluster, id);
}

/** Saves a snapshot, and gives a function that restarts the server from it. */
async function snapshotOf(server) {
  await server.admin.save();
  copyFileSync(join(server.dir, 'dump.rdb'), join(server.dir, 'earlier.rdb'));
  return async () => {
    await server.kill();
    copyFileSync(join(server.dir, 'earlier.rdb'), join(server.dir, 'dump.rdb'));
    await server.start();
  };
}

describe('after a split', () => {
  async function split(settings = {}) {
    const cluster = await bed.cluster({ nodes: 1, spares: 1, redis: SNAPSHOTS, ...settings });
    const [n1, n2] = cluster.servers;
    const client = await cluster.connect();
    await fill(client, 400);
    const [rewindSource, rewindTarget] = [await snapshotOf(n1), await snapshotOf(n2)];
    const { report } = await cluster.migrate({ addNodes: [n2.node] });
    return { cluster, client, n1, n2, rewindSource, rewindTarget, moved: report.actual.keys };
  }

  test('keys that the new owner has lost are held, reported and restored', async () => {
    const { cluster, client, n1, rewindSource, rewindTarget, moved } = await split();
    await unwatched(cluster, () => Promise.all([rewindSource(), rewindTarget()]));
    await expect
      .poll(() => finding(cluster, 'held-keys'))
      .toMatchObject({
        title: expect.stringContaining(`n1 holds ${moved} keys`),
        remedy: expect.stringContaining('restore-missing'),
      });
    expect(await keysOn(n1)).toHaveLength(400);
    expect(await finding(cluster, 'keys-lost')).toMatchObject({ node: 'n2', severity: 'critical' });
    expect((await viewOf(cluster)).health).toBe('degraded');
    expect((await bed.api.checkCluster({ name: cluster.name })).nodes[0]).toMatchObject({
      missing: moved,
      held: moved,
    });

    expect(await repair(cluster, 'restore-missing')).toMatchObject({ restored: moved, remaining: 0 });
    expect(await client.dbsize()).toBe(400);
    await expect.poll(async () => (await viewOf(cluster)).health).toBe('healthy');
  });

  test.each([
    ['restarted from an older file', ({ rewindTarget }) => rewindTarget()],
    ['was flushed', ({ n2 }) => n2.admin.flushall()],
  ])("an old snapshot's keys are held if their owner %s earlier", async (_loss, lose) => {
    const scene = await split();
    const { cluster, n1, rewindSource } = scene;
    await lose(scene);
    await untilArmed(cluster, 'n2');
    await checks(cluster, 'n2', 3);
    await unwatched(cluster, rewindSource);
    await expect.poll(() => finding(cluster, 'held-keys')).toMatchObject({ node: 'n1' });
    expect(await keysOn(n1)).toHaveLength(400);
  });

  test("an old snapshot's keys are deleted and audited while their owner has lost nothing, even through a restart", async () => {
    const { cluster, client, n1, n2, rewindSource, moved } = await split();
    await n2.restart();
    await untilArmed(cluster, 'n2');
    await fill(client, 400, { value: () => 'newer' });
    await rewindSource();
    const entry = `Deleted ${moved} keys on node n1: their slots have moved, and the new owner has lost nothing since.`;
    await expect.poll(() => purges(cluster)).toEqual([entry, entry]);
    expect(await keysOn(n1)).toHaveLength(400 - moved);
    expect(await finding(cluster, 'held-keys')).toBeUndefined();
    expect(await finding(cluster, 'keys-lost')).toBeUndefined();
  });

  test("an old snapshot's changed keys are held where a trusted user could have written them", async () => {
    const { cluster, client, rewindSource, moved } = await split(TRUSTING);
    await fill(client, 400, { value: () => 'newer' });
    await rewindSource();
    await expect
      .poll(() => finding(cluster, 'held-keys'))
      .toMatchObject({ title: expect.stringContaining(`${moved} keys`) });
  });

  test('what a plain client writes between a restart and the seal is held', async () => {
    const { cluster, n1, n2, rewindSource } = await split();
    const key = String((await keysOn(n2))[0]);
    await unwatched(cluster, async () => {
      await rewindSource();
      const plain = new Redis(n1.url);
      await plain.set(key, 'written in the gap').finally(() => plain.disconnect());
    });
    await expect
      .poll(() => finding(cluster, 'held-keys'))
      .toMatchObject({ title: expect.stringContaining('1 key '), evidence: expect.stringContaining(key) });
  });

  test('a stray that is written to the former owner later survives its restart', async () => {
    const { cluster, n1 } = await split(TRUSTING);
    const [key] = await namesOn(cluster, 'n2', 1);
    await n1.tester.set(key, 'only copy');
    await (
      await snapshotOf(n1)
    )();
    await expect.poll(() => finding(cluster, 'held-keys')).toMatchObject({ node: 'n1' });
    expect(await n1.admin.get(key)).toBe('only copy');
  });
});

test('a stray whose slot comes to its node is announced, set aside with its expiry, and can be restored', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const n2 = cluster.server('n2');
  const client = await cluster.connect();
  const [tag] = await namesOn(cluster, 'n1', 1);
  const [missing, differs, same] = ['missing', 'differs', 'same'].map((name) => `{${tag}}${name}`);
  await client.mset(differs, 'the truth', same, 'equal');
  await n2.admin.mset(differs, 'other', same, 'equal');
  await n2.admin.set(missing, 'only copy', 'PXAT', 4_102_444_800_123);
  const move = async (to) => ({ moves: [{ slots: await slotOf(cluster, tag), to }] });
  expect((await cluster.plan(await move('n2'))).checks).toContainEqual(
    expect.objectContaining({ name: 'kept-keys', verdict: 'warn', node: 'n2' }),
  );

  const { report } = await cluster.migrate(await move('n2'));
  expect(report.kept).toMatchObject([{ node: 'n2', count: 2, setAside: true }]);
  expect(await client.mget(missing, differs, same)).toEqual([null, 'the truth', 'equal']);
  expect(await client.dbsize()).toBe(2);
  expect(await heldNames(n2)).toEqual([`slotwise:held:${differs}`, `slotwise:held:${missing}`]);

  // A second stray of the same name replaces neither.
  await cluster.migrate(await move('n1'));
  await n2.admin.set(differs, 'yet another');
  await cluster.migrate(await move('n2'));
  expect((await n2.admin.mget(await heldNames(n2))).sort()).toEqual(['only copy', 'other', 'yet another']);

  expect(await repair(cluster, 'restore-missing')).toMatchObject({ restored: 1, remaining: 2 });
  expect([await client.get(missing), await client.pexpiretime(missing)]).toEqual(['only copy', 4_102_444_800_123]);
  expect(await repair(cluster, 'delete')).toMatchObject({ deleted: 2, remaining: 0 });
  expect(await client.get(differs)).toBe('the truth');
  expect(await purges(cluster)).toContain('Deleted 2 keys on node n2: an operator ordered it.');
  expect(await finding(cluster, 'held-keys')).toBeUndefined();
});

test('a repair restores many small keys and a big one, each with its own value', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const [big, ...small] = Array.from({ length: 700 }, (_, index) => `{b}${index}`);
  const holder = cluster.server('n2').admin;
  await holder.mset(big, 'x'.repeat(400_000), ...small.flatMap((key) => [key, key]));
  expect(await repair(cluster, 'restore-missing')).toMatchObject({ restored: 700, remaining: 0 });
  const client = await cluster.connect();
  expect([await client.strlen(big), await client.mget(small)]).toEqual([400_000, small]);
});

test('a cache restores the strays that their owner lacks when told to, and deletes the others', async () => {
  const cluster = await bed.cluster({ nodes: 2, purpose: 'cache' });
  const [missing, differs] = await namesOn(cluster, 'n1', 2);
  const client = await cluster.connect();
  await client.set(differs, 'the truth');
  await cluster.server('n2').admin.mset(missing, 'only copy', differs, 'old');
  expect(await repair(cluster, 'restore-missing')).toMatchObject({ restored: 1, deleted: 1, remaining: 0 });
  expect(await client.mget(missing, differs)).toEqual(['only copy', 'the truth']);
});

test('what a trusted client writes just as clean-up deletes its key is held', async () => {
  const [n1, n2] = await Promise.all([relayedServer(bed, 'n1'), bed.server('n2')]);
  await bed.api.createCluster({ body: { name: 'late', nodes: [n1.node], ...TRUSTING } });
  await n1.admin.mset('{a}late', 'before', '{a}quiet', 'before');
  n1.relay.inspect = (chunk, direction, link) => {
    if (direction !== 'request' || !/^\*1\r\n\$5\r\nmulti\r\n/i.test(chunk.toString())) return;
    n1.relay.inspect = undefined;
    link.hold('request', n1.tester.set('{a}late', 'after'));
  };
  const { report } = await new TestCluster(bed, 'late', [n1, n2]).migrate({ addNodes: [n2.node], removeNodes: ['n1'] });
  expect(report.kept).toMatchObject([{ node: 'n1', count: 1, keys: ['{a}late'] }]);
  expect(await n1.admin.mget('{a}late', '{a}quiet')).toEqual(['after', null]);
});

test('copies are held when their source comes back empty in the middle of a move', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [n1, n2] = cluster.servers;
  const client = await cluster.connect();
  await fill(client, 3000);
  const migration = await cluster.start({ addNodes: [n2.node] }, { maxBytesPerSecond: 1000 });
  await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
  await n1.restart();
  await bed.api.throttleMigration({ name: cluster.name, id: migration.id, body: { maxBytesPerSecond: null } });
  const [{ count }] = (await cluster.waitFor(migration)).report.kept;
  expect(count).toBeGreaterThan(0);
  expect(await repair(cluster, 'restore-missing')).toMatchObject({ restored: count, remaining: 0 });
});

test('dropping a node sets aside what an heir has of its slots', async () => {
  const cluster = await bed.cluster({ nodes: 2 });
  const [key] = await namesOn(cluster, 'n1', 1);
  await cluster.server('n2').admin.set(key, 'only copy');
  await cluster.server('n1').kill();
  await untilStatus(cluster, 'n1', 'down');
  await bed.api.dropNode({ name: cluster.name, id: 'n1', body: { acceptLossOf: 'n1' } });
  expect(await heldNames(cluster.server('n2'))).toEqual([`slotwise:held:${key}`]);
  expect(await repair(cluster, 'restore-missing')).toMatchObject({ restored: 1 });
});

test.each([
  ['after a restart', async (server) => () => server.restart()],
  ['after loading a snapshot of its first day', snapshotOf],
  ['after a flush', async (server) => () => server.admin.flushall()],
])('a store node that is empty %s, unwatched, is a loss until that is accepted', async (_how, prepare) => {
  const cluster = await bed.cluster({ nodes: 1 });
  const lose = await prepare(cluster.server('n1'));
  await fill(await cluster.connect(), 100);
  await checks(cluster, 'n1', 4);
  await unwatched(cluster, lose);
  await expect.poll(() => finding(cluster, 'keys-lost')).toBeDefined();
  await bed.coordinator.restart();
  expect(await finding(cluster, 'keys-lost')).toMatchObject({ evidence: expect.stringMatching(/had 100, and 0/) });
  await expect
    .poll(() => viewOf(cluster), { timeout: 20_000 })
    .toMatchObject({ health: 'degraded', nodes: [{ status: 'up' }] });
  expect(await bed.api.updateNode({ name: cluster.name, id: 'n1', body: { acceptDataOf: 'n1' } })).toMatchObject({
    health: 'healthy',
  });
});

test("a cache node's promoted replica is asked about, and keeps its keys", async () => {
  const cluster = await bed.cluster({ nodes: 1, purpose: 'cache', redis: { config: ['repl-diskless-sync-delay 0'] } });
  const { port, password } = cluster.server('n1');
  const client = await cluster.connect();
  await fill(client, 100);
  const replica = await bed.server('replica', { config: [`replicaof 127.0.0.1 ${port}`, `masterauth ${password}`] });
  await expect.poll(() => keysOn(replica)).toHaveLength(100);
  await replica.admin.replicaof('NO', 'ONE');
  const update = (body) => bed.api.updateNode({ name: cluster.name, id: 'n1', body: { url: replica.url, ...body } });
  await expect(update()).rejects.toMatchObject(problem('confirmation-needed', /100 keys/));
  await update({ acceptDataOf: 'n1' });
  await untilArmed(cluster, 'n1', replica);
  expect(await keysOn(replica)).toHaveLength(100);
});

describe('a removed node', () => {
  async function removal(leave = () => {}) {
    const cluster = await bed.cluster({ nodes: 2, ...TRUSTING });
    await fill(await cluster.connect(), 100);
    await leave(cluster.server('n2'), cluster);
    const { id } = await cluster.migrate({ removeNodes: ['n2'], accept: ['outside-clients'] });
    const report = async () => (await bed.api.getMigration({ name: cluster.name, id })).report;
    return { cluster, n2: cluster.server('n2'), report };
  }
  const unsafe = (reason) => ({
    safeToSwitchOff: [],
    notSafeToSwitchOff: [{ node: 'n2', reason: expect.stringMatching(reason) }],
  });

  test('is safe to switch off only while nothing of anyone is on it', async () => {
    const { cluster, n2, report } = await removal((server) =>
      server.admin.multi().select(1).set('job', 1).select(0).exec(),
    );
    expect(await report()).toMatchObject(unsafe(/1 in database 1/));
    await n2.admin.multi().select(1).flushdb().select(0).exec();
    await n2.admin.ping();
    expect(await report()).toMatchObject({ safeToSwitchOff: ['n2'], notSafeToSwitchOff: [] });
    await n2.tester.del('anything');
    expect(await report()).toMatchObject(unsafe(/Clients still use it/));
    await n2.tester.ping();
    await cluster.migrate({ addNodes: [{ ...n2.node, id: 'again' }] });
    expect(await report()).toMatchObject(unsafe(/is node again of/));
  });

  test('stays in the cluster while it holds a stray, and its report says what to do', async () => {
    const { cluster, n2, report } = await removal(async (server, cluster) =>
      server.admin.set((await namesOn(cluster, 'n1', 1))[0], 'only copy'),
    );
    expect(await report()).toMatchObject(unsafe(/stayed in the cluster.*slotwise check.*node remove/));
    await repair(cluster, 'restore-missing');
    await n2.admin.ping();
    await cluster.migrate({ removeNodes: ['n2'] });
    expect(await report()).toMatchObject({ safeToSwitchOff: ['n2'] });
  });
});
