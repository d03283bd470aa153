import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { countUp, fill, keysOn } from '../harness/keyspace.ts';
import {
  checks,
  enabledUsers,
  finding,
  mapNode,
  nodeView,
  problem,
  relayedServer,
  staleConnection,
  startBed,
  viewOf,
} from '../operations/setup.ts';
import { clusterOf, QUICK_SYNC, replicatedServer, replicaStates, untilInSync, untilPrimary } from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed({ SLOTWISE_DOWN_AFTER_MS: '1000' })));
afterEach(() => bed.clear());
afterAll(() => bed.stop());

const setReplicas = (cluster, replicas) => bed.api.updateNode({ name: cluster.name, id: 'n1', body: { replicas } });
const isLinked = async (server) => /master_link_status:up/.test(await server.admin.info('replication'));
const replicated = (server) => expect.poll(async () => (await server.admin.wait(1, 200)) > 0).toBe(true);

/** A cluster whose first node had a replica before Slotwise came. */
async function clusterWithExistingReplica() {
  const n1 = await bed.server('n1', { ...QUICK_SYNC, password: 'shared' });
  const replica = await bed.server('n1', { config: ['masterauth shared', `replicaof 127.0.0.1 ${n1.port}`] });
  await expect.poll(() => isLinked(replica)).toBe(true);
  n1.node.replicas = [{ url: replica.url }];
  const cluster = await clusterOf(bed, [n1, await bed.server('n2')], { accept: ['starts-as-replica'] });
  return { cluster, n1, replica };
}

describe('attaching', () => {
  test('an empty server gets the data, writes then wait for it, and no secret is shown', async () => {
    const [n1, replica] = await Promise.all([bed.server('n1', QUICK_SYNC), bed.server('n1')]);
    const cluster = await clusterOf(bed, [n1]);
    await fill(await cluster.connect(), 100);
    await setReplicas(cluster, [{ url: replica.url }]);
    await untilInSync(cluster, 'n1');
    expect(await keysOn(replica)).toHaveLength(100);
    expect(await mapNode(cluster, 'n1')).toMatchObject({ waitForReplica: true });
    expect(await viewOf(cluster)).toMatchObject({
      acknowledge: 'replicated',
      nodes: [{ replicas: [{ status: 'up' }] }],
    });
    const shown = JSON.stringify([
      await viewOf(cluster),
      await bed.api.listAudit({}),
      await cluster.plan({}),
      bed.coordinator.output,
    ]);
    expect(shown).not.toContain(replica.password);
    // A replica's own password is 48 hexadecimal digits.
    expect(shown).not.toMatch(/\b[\da-f]{48}\b/);

    await bed.api.updateCluster({ name: cluster.name, body: { acknowledge: 'primary' } });
    await expect.poll(async () => (await mapNode(cluster, 'n1')).waitForReplica).toBeUndefined();
    await setReplicas(cluster, []);
    await expect.poll(() => isLinked(replica)).toBe(false);
  });

  test('a replica that is there already is taken over, sealed, and goes on when the cluster is deleted', async () => {
    const { cluster, n1, replica } = await clusterWithExistingReplica();
    await expect.poll(() => n1.admin.client('LIST', 'TYPE', 'replica')).toMatch(/user=slotwise-\w+-replica-/);
    expect(await n1.admin.info('stats')).toMatch(/sync_full:1\r/);
    await expect.poll(() => replica.admin.acl('DRYRUN', 'default', 'GET', 'key')).toMatch(/no permissions/i);

    expect(await bed.api.deleteCluster({ name: cluster.name })).toEqual({ skipped: [] });
    expect(await replica.admin.acl('DRYRUN', 'default', 'GET', 'key')).toBe('OK');
    expect(await enabledUsers(replica)).toEqual([]);
    await replica.admin.client('KILL', 'TYPE', 'master');
    await n1.admin.set('after', 1);
    await expect.poll(() => replica.admin.get('after')).toBe('1');
  });

  test('other data, a server without CONFIG, the primary itself and Sentinel are refused', async () => {
    const [n1, full, locked] = await Promise.all([
      bed.server('n1'),
      bed.server('n1'),
      bed.server('n1', { config: ['rename-command CONFIG ""'] }),
    ]);
    await full.admin.set('theirs', 1);
    const create = (node) => bed.api.createCluster({ body: { name: 'refused', nodes: [{ ...n1.node, ...node }] } });
    const alias = n1.url.replace('127.0.0.1', 'localhost');
    for (const [url, code, message] of [
      [full.url, 'node-not-empty', /holds keys of its own/],
      [locked.url, 'node-unsupported', /need CONFIG/],
      [n1.url, 'invalid-request', /twice/],
      [alias, 'node-duplicate', /one server/],
    ]) {
      await expect(create({ replicas: [{ url }] })).rejects.toMatchObject(problem(code, message));
    }
    await expect(
      create({ replicas: [{ url: full.url }], sentinel: { name: 'main', urls: [locked.url] } }),
    ).rejects.toMatchObject(problem('invalid-request', /both replicas and sentinel/));
    expect(await full.admin.keys('*')).toEqual(['theirs']);
  });

  test('without its last replica a node goes on under a critical finding, and waits again once it is back', async () => {
    const n1 = await replicatedServer(bed, 'n1');
    const cluster = await clusterOf(bed, [n1]);
    await n1.replicas[0].kill();
    expect(await (await cluster.connect()).set('key', 1)).toBe('OK');
    await expect.poll(() => finding(cluster, 'no-replica-in-sync')).toMatchObject({ severity: 'critical' });
    await expect.poll(() => finding(cluster, 'replica-down')).toBeDefined();
    expect((await mapNode(cluster, 'n1')).waitForReplica).toBeUndefined();

    const stale = await staleConnection(cluster, 'n1');
    await n1.replicas[0].start();
    await expect.poll(() => replicaStates(cluster, 'n1')).toEqual(['in-sync']);
    await expect(stale.set('key', 2)).rejects.toThrow(/NOPERM|closed/);
    expect(await finding(cluster, 'no-replica-in-sync')).toBeUndefined();
  });

  test('a replica that nobody manages is a finding', async () => {
    const n1 = await replicatedServer(bed, 'n1', 1, { ...QUICK_SYNC, password: 'shared' });
    const cluster = await clusterOf(bed, [n1]);
    await bed.server('other', { config: ['masterauth shared', `replicaof 127.0.0.1 ${n1.port}`] });
    await expect.poll(() => finding(cluster, 'foreign-replica')).toMatchObject({ severity: 'warning' });
  });
});

describe('leaving', () => {
  const termUsers = async (server) => (await server.admin.acl('USERS')).filter((name) => name.includes('-term-'));
  const plainRead = (server) => server.admin.acl('DRYRUN', 'default', 'GET', 'key');

  test('the coordinator signs out of a replica that leaves, and reports how to open each server of a removed node', async () => {
    const [n1, n2] = await Promise.all([replicatedServer(bed, 'n1'), replicatedServer(bed, 'n2')]);
    const cluster = await clusterOf(bed, [n1, n2]);
    const { report } = await cluster.migrate({ removeNodes: ['n2'] });
    await setReplicas(cluster, []);
    for (const replica of [...n1.replicas, ...n2.replicas]) await expect.poll(() => termUsers(replica)).toEqual([]);
    expect(report.stillSealed.map(({ address }) => address).sort()).toEqual(
      [n2, ...n2.replicas].map(({ port }) => `redis://127.0.0.1:${port}`).sort(),
    );
  });

  test('deleting the cluster opens the replica of a node whose joining was aborted', async () => {
    const [n1, n2] = await Promise.all([bed.server('n1'), replicatedServer(bed, 'n2')]);
    const [replica] = n2.replicas;
    const cluster = await clusterOf(bed, [n1]);
    await fill(await cluster.connect(), 2000);
    const migration = await cluster.start({ addNodes: [n2.node] }, { maxBytesPerSecond: 1000 });
    await expect.poll(() => plainRead(replica)).toMatch(/no permissions/i);
    await untilInSync(cluster, 'n2');
    await bed.api.abortMigration({ name: cluster.name, id: migration.id });
    expect(await cluster.waitFor(migration)).toMatchObject({ state: 'aborted' });
    await expect.poll(() => termUsers(replica)).toEqual([]);
    await replicated(n2);
    await bed.api.deleteCluster({ name: cluster.name });
    for (const server of [n2, replica]) expect(await plainRead(server)).toBe('OK');
  });
});

describe('failover', () => {
  for (const fault of ['SIGKILL', 'SIGSTOP']) {
    test(`after ${fault} of a primary no acknowledged write is lost, and it rejoins as a replica`, async () => {
      const n1 = await replicatedServer(bed, 'n1');
      const cluster = await clusterOf(bed, [n1]);
      const client = await cluster.connect();
      const counting = countUp(client, ['a', 'b'], 2);
      await expect.poll(() => counting.calls).toBeGreaterThan(100);
      if (fault === 'SIGKILL') await n1.kill();
      else n1.signal(fault);
      await untilPrimary(cluster, 'n1', n1.replicas[0]);
      const { totals, errors } = await counting.stop();
      const values = (await client.mget('a', 'b')).map(Number);
      for (const [index, total] of totals.entries()) expect(values[index]).toBeGreaterThanOrEqual(total);
      for (const error of errors) expect(error.code).toBe('outcome-unknown');

      if (fault === 'SIGKILL') await n1.start();
      else n1.signal('SIGCONT');
      await expect.poll(() => replicaStates(cluster, 'n1')).toEqual(['in-sync']);
      expect((await n1.admin.mget('a', 'b')).map(Number)).toEqual(values);
    });
  }

  test('the replica that is furthest ahead is promoted, and a store waits while one is out of reach', async () => {
    const n1 = await replicatedServer(bed, 'n1', 2);
    const [behind, ahead] = n1.replicas;
    const cluster = await clusterOf(bed, [n1]);
    const client = await cluster.connect();
    await bed.coordinator.kill();
    await behind.admin.client('KILL', 'TYPE', 'master');
    await client.set('key', 'only on one');
    await replicated(n1);
    await n1.kill();
    ahead.signal('SIGSTOP');
    await bed.coordinator.start();
    await expect.poll(async () => (await finding(cluster, 'node-down'))?.evidence).toMatch(/may have writes/);
    expect((await mapNode(cluster, 'n1')).port).toBe(n1.port);

    ahead.signal('SIGCONT');
    await untilPrimary(cluster, 'n1', ahead);
    expect(await client.get('key')).toBe('only on one');
    await expect.poll(() => behind.admin.get('key')).toBe('only on one');
  });

  test('taking a dead replica off the list gives up what only it had', async () => {
    const n1 = await replicatedServer(bed, 'n1', 2);
    const [kept, dead] = n1.replicas;
    const cluster = await clusterOf(bed, [n1]);
    await bed.coordinator.kill();
    await Promise.all([n1.kill(), dead.kill()]);
    await bed.coordinator.start();
    await expect.poll(async () => (await finding(cluster, 'node-down'))?.remedy).toMatch(/node promote/);
    await setReplicas(cluster, [{ url: `127.0.0.1:${kept.port}` }]);
    await untilPrimary(cluster, 'n1', kept);
  });

  test('a coordinator that is cut off from a living primary promotes nothing', async () => {
    const [n1, replica] = await Promise.all([relayedServer(bed, 'n1'), bed.server('n1')]);
    await n1.admin.config('SET', 'repl-diskless-sync-delay', 0);
    n1.node.replicas = [{ url: replica.url }];
    const cluster = await clusterOf(bed, [n1, await bed.server('n2')]);
    const client = await cluster.connect();
    const { version } = await cluster.map();
    n1.cutOff();
    await expect.poll(async () => (await nodeView(cluster, 'n1')).status).toBe('down');
    await checks(cluster, 'n2', 40);
    await fill(client, 20);
    expect((await cluster.map()).version).toBe(version);
    n1.heal();
  });

  test('a cache does not wait for its replica, and prefers it to lending its slots', async () => {
    const n1 = await replicatedServer(bed, 'n1');
    const cluster = await clusterOf(bed, [n1, await bed.server('n2')], { purpose: 'cache' });
    const client = await cluster.connect();
    expect((await mapNode(cluster, 'n1')).waitForReplica).toBeUndefined();
    await fill(client, 100);
    await expect.poll(() => n1.replicas[0].admin.dbsize()).toBe(await n1.admin.dbsize());
    await n1.kill();
    await untilPrimary(cluster, 'n1', n1.replicas[0]);
    expect(await client.dbsize()).toBe(100);
  });

  for (const end of ['source', 'target']) {
    test(`a migration survives a failover of its ${end}`, async () => {
      const [source, target] = await Promise.all([replicatedServer(bed, 'source'), replicatedServer(bed, 'target')]);
      const failing = { source, target }[end];
      const cluster = await clusterOf(bed, [source]);
      const client = await cluster.connect();
      await fill(client, 2000);
      const migration = await cluster.start({ addNodes: [target.node] }, { maxBytesPerSecond: 1000 });
      await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
      await untilInSync(cluster, 'target');
      await failing.kill();
      await untilPrimary(cluster, end, failing.replicas[0]);
      await bed.api.throttleMigration({ name: cluster.name, id: migration.id, body: { maxBytesPerSecond: null } });
      expect(await cluster.waitFor(migration)).toMatchObject({ state: 'completed' });
      expect(await client.dbsize()).toBe(2000);
    });
  }
});

test('a switchover and one back fail no call', async () => {
  const n1 = await replicatedServer(bed, 'n1');
  const cluster = await clusterOf(bed, [n1]);
  const client = await cluster.connect();
  const counting = countUp(client, ['a', 'b', 'c'], 4);
  const switchover = (to) => bed.api.switchover({ name: cluster.name, id: 'n1', body: { to } });
  await expect(switchover(n1.url)).rejects.toMatchObject(problem('not-found', /has no replica/));
  for (const next of [n1.replicas[0], n1]) {
    await switchover(`127.0.0.1:${next.port}`);
    expect(await mapNode(cluster, 'n1')).toMatchObject({ port: next.port, runId: expect.stringMatching(/./) });
    await untilInSync(cluster, 'n1');
  }
  const { totals, errors } = await counting.stop();
  expect(errors).toEqual([]);
  expect((await client.mget('a', 'b', 'c')).map(Number)).toEqual(totals);
});
