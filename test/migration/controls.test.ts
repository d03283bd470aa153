import { followCluster } from '@slotwise/protocol';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { countUp, fill, keysOn } from '../harness/keyspace.ts';
import { relayed } from './relayed.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

/** One node of 3,000 keys, and a migration to a second that crawls until its limit is lifted. */
async function crawling({ mover, ...options } = {}, settings = {}, db = 0) {
  const cluster = await bed.cluster({ nodes: 1, spares: 1, ...settings });
  const [source, target] = cluster.servers;
  await source.admin.select(db);
  await fill(source.admin, 3000);
  const migration = await cluster.start({ addNodes: [target.node], mover }, { maxBytesPerSecond: 100, ...options });
  const which = { name: cluster.name, id: migration.id };
  const copying = () => cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
  const finish = async () => {
    await bed.api.throttleMigration({ ...which, body: { maxBytesPerSecond: null } });
    return cluster.waitFor(migration);
  };
  return { cluster, source, target, migration, which, copying, finish };
}

test('a migration tells why it waits, stays paused through a restart, and resumes', async () => {
  const { cluster, source, target, migration, which, finish } = await crawling();
  const events = [];
  const { url, token } = bed.coordinator;
  followCluster({ url, token }, cluster.name, { migration: (event) => events.push(event) }).catch(() => {});
  await expect
    .poll(() => events.at(-1))
    .toMatchObject({
      state: 'running',
      phase: 'copy',
      waitingFor: 'the byte-rate limit',
      bytesPerSecond: expect.any(Number),
      sources: [{ node: 'n1', phase: 'copy' }],
    });

  expect(await bed.api.pauseMigration(which)).toMatchObject({ state: 'paused' });
  await expect(cluster.start({ weights: { n1: 2 } })).rejects.toMatchObject({ code: 'migration-in-progress' });
  await bed.coordinator.kill('SIGTERM');
  await bed.coordinator.start();
  expect(await cluster.waitFor(migration, Boolean)).toMatchObject({ state: 'paused', slotsMoved: 0 });

  await bed.api.resumeMigration(which);
  const { state, report, startedBy } = await finish();
  expect({ state, startedBy }).toEqual({ state: 'completed', startedBy: expect.stringMatching(/admin/) });
  expect(report.actual).toMatchObject({ slots: 8192, keys: (await keysOn(target)).length });
  expect(report.actual.keys + (await keysOn(source)).length).toBe(3000);
  await expect(bed.api.abortMigration(which)).rejects.toMatchObject({ code: 'illegal-transition' });
});

test('an abort leaves the source whole, and the new node empty and ready for another try', async () => {
  const { cluster, source, target, migration, which, copying } = await crawling();
  await copying();
  await bed.api.abortMigration(which);
  expect(await cluster.waitFor(migration)).toMatchObject({ state: 'aborted', slotsMoved: 0 });
  expect(await keysOn(source)).toHaveLength(3000);
  expect(await keysOn(target)).toEqual([]);
  expect((await cluster.map()).nodes).toMatchObject([{ id: 'n1', slots: '0-16383' }]);

  const again = await bed.api.startMigration({ name: cluster.name, body: { planId: migration.planId } });
  expect(await cluster.waitFor(again)).toMatchObject({ state: 'completed' });
  await expect(
    bed.api.startMigration({ name: cluster.name, body: { planId: migration.planId } }),
  ).rejects.toMatchObject({
    code: 'plan-stale',
  });
});

test('a migration waits for its time window', async () => {
  const { cluster, migration, which } = await crawling({ window: { from: '2200-01-01T00:00:00Z' } });
  expect(await cluster.waitFor(migration, ({ waitingFor }) => waitingFor)).toMatchObject({
    state: 'queued',
    waitingFor: expect.stringContaining('2200-01-01'),
  });
  await bed.api.abortMigration(which);
  expect(await cluster.waitFor(migration)).toMatchObject({ state: 'aborted', keysCopied: 0 });

  const from = new Date(Date.now() + 300).toISOString();
  const later = await bed.api.startMigration({
    name: cluster.name,
    body: { planId: migration.planId, window: { from } },
  });
  const { state, startedAt } = await cluster.waitFor(later);
  expect([state, startedAt >= from]).toEqual(['completed', true]);
});

test('a migration resumed with a window waits for it, through a restart and a pause too', async () => {
  const { cluster, migration, which, copying } = await crawling();
  const resume = (window) => bed.api.resumeMigration({ ...which, body: { window } });
  const waiting = () => cluster.waitFor(migration, ({ waitingFor }) => waitingFor?.includes('2200-01-01'));
  const far = { from: '2200-01-01T00:00:00Z' };
  await copying();
  await expect(resume(far)).rejects.toMatchObject({ code: 'illegal-transition' });
  await bed.api.pauseMigration(which);
  await expect(resume({ ...far, until: '2100-01-01T00:00:00Z' })).rejects.toThrow('must end after it begins');
  expect(await resume(far)).toMatchObject({ state: 'queued', window: far });
  await bed.api.throttleMigration({ ...which, body: { maxBytesPerSecond: null } });
  await waiting();
  await bed.coordinator.restart();
  await waiting();
  await bed.api.pauseMigration(which);
  expect((await resume()).state).toBe('queued');
  expect(await waiting()).toMatchObject({ state: 'queued', slotsMoved: 0 });

  const from = new Date(Date.now() + 300).toISOString();
  await resume({ from });
  const { state, finishedAt } = await cluster.waitFor(migration);
  expect([state, finishedAt >= from]).toEqual(['completed', true]);
});

const withEachMover = test.concurrent.for(['auto', 'scan']);

withEachMover(
  '%s: a window that closes pauses the copy and says why, and it can be resumed',
  async (mover, { expect }) => {
    const cluster = await bed.cluster({ nodes: 1, spares: 1 });
    const [source, target] = cluster.servers;
    const { name } = cluster;
    await fill(source.admin, 3000);
    const plan = await cluster.plan({ addNodes: [target.node], mover });
    const window = { from: new Date().toISOString(), until: new Date(Date.now() + 3000).toISOString() };
    const { id } = await bed.api.startMigration({ name, body: { planId: plan.id, maxBytesPerSecond: 100, window } });

    const paused = await cluster.waitFor({ id }, ({ state }) => !['queued', 'running'].includes(state));
    expect(paused).toMatchObject({
      state: 'paused',
      slotsMoved: 0,
      reason: `Its time window closed at ${window.until}.`,
    });
    expect(await keysOn(source)).toHaveLength(3000);

    await bed.api.throttleMigration({ name, id, body: { maxBytesPerSecond: null } });
    await bed.api.resumeMigration({ name, id });
    expect(await cluster.waitFor({ id })).toMatchObject({ state: 'completed', slotsMoved: 8192 });
    expect((await keysOn(source)).length + (await keysOn(target)).length).toBe(3000);
  },
);

withEachMover(
  '%s: a pause stops the copy, and loses none of it where idle clients are cut',
  async (mover, { expect }) => {
    const { cluster, source, migration, which, copying, finish } = await crawling({ mover });
    await copying();
    await bed.api.pauseMigration(which);
    await bed.api.throttleMigration({ ...which, body: { maxBytesPerSecond: null } });
    // A connection that falls idle after the migration's did shows when theirs would have been closed.
    const idler = source.admin.duplicate({ retryStrategy: null });
    await idler.config('SET', 'timeout', 3);
    await expect.poll(() => idler.status).toBe('end');
    await source.admin.config('SET', 'timeout', 0);
    expect((await cluster.waitFor(migration, Boolean)).keysCopied).toBeLessThan(1000);

    await bed.api.resumeMigration(which);
    const { state, reason } = await finish();
    expect([state, reason]).toEqual(['completed', undefined]);
  },
);

test('the copy backs off when a node that has clients answers more slowly, and tells the time left', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  const { relay, node } = await relayed(bed, source);
  await bed.api.updateNode({ name: cluster.name, id: 'n1', body: { url: node.url, advertise: node.advertise } });
  await fill(source.admin, 20_000, { value: () => 'x'.repeat(1000) });
  const traffic = countUp(await cluster.connect(), ['counter'], 2);
  const migration = await cluster.start({ addNodes: [target.node] }, { maxBytesPerSecond: 100_000 });
  await cluster.waitFor(migration, ({ etaSeconds }) => etaSeconds > 0);

  relay.delayMs = 100;
  await cluster.waitFor(migration, ({ waitingFor }) =>
    waitingFor?.includes('n1, which answers its clients more slowly'),
  );
  await bed.api.abortMigration({ name: cluster.name, id: migration.id });
  expect((await traffic.stop()).errors).toEqual([]);
});

test('a flushed source or target starts the copy again', async () => {
  const first = await crawling();
  await first.copying();
  await first.source.admin.flushdb();
  expect(await first.finish()).toMatchObject({ state: 'completed', reason: expect.stringContaining('flushed') });
  expect(await keysOn(first.target)).toEqual([]);

  const second = await crawling();
  await second.copying();
  await second.target.admin.flushdb();
  expect(await second.finish()).toMatchObject({ state: 'completed', reason: expect.stringContaining('flushed') });
  expect((await keysOn(second.source)).length + (await keysOn(second.target)).length).toBe(3000);
});

const LISTING = { keyMapping: { type: 'crc16', spread: { 2: ['*'] } } };

test.for([
  ['FLUSHDB', 'stream'],
  ['FLUSHDB', 'scan'],
  ['SWAPDB 2 3', 'scan'],
])("%s in a target's listed database starts the %s again", async ([command, mover]) => {
  const { source, target, copying, finish } = await crawling(mover === 'scan' ? { mover } : {}, LISTING, 2);
  await copying();
  await target.admin.select(2);
  await expect.poll(async () => (await keysOn(target)).length).toBeGreaterThan(0);
  await target.admin.call(...command.split(' '));
  expect(await finish()).toMatchObject({ state: 'completed', reason: expect.stringContaining('flushed') });
  expect((await keysOn(source)).length + (await keysOn(target)).length).toBe(3000);
});

test.for(['stream', 'scan'])('a flush of an unlisted database does not disturb the %s', async (mover) => {
  const { source, target, copying, finish } = await crawling(mover === 'scan' ? { mover } : {}, LISTING);
  await copying();
  for (const { admin } of [source, target]) await admin.multi().select(1).set('job', 1).flushdb().select(0).exec();
  const { state, reason, sources, report } = await finish();
  expect([state, reason, sources[0].mover, report.kept]).toEqual(['completed', undefined, mover, []]);
});

test('a copy that differs from its original fails the migration before any slot moves', async () => {
  const { source, target, copying, finish } = await crawling({ verify: 'full' });
  await copying();
  const [key] = await keysOn(target);
  await target.admin.set(key, 'tampered');
  expect(await finish()).toMatchObject({
    state: 'failed',
    slotsMoved: 0,
    reason: expect.stringContaining(`copy of ${key} `),
  });
  expect(await keysOn(source)).toHaveLength(3000);
});

test('a store target that evicts fails the migration', async () => {
  const { source, target, copying, finish } = await crawling();
  await copying();
  await target.admin.multi().config('SET', 'maxmemory-policy', 'allkeys-random', 'maxmemory', 1).exec();
  await expect.poll(() => target.admin.info('stats')).toMatch(/evicted_keys:[1-9]/);
  await target.admin.config('SET', 'maxmemory', 0);
  expect(await finish()).toMatchObject({
    state: 'failed',
    slotsMoved: 0,
    reason: expect.stringMatching(/evicted|OOM/),
  });
  expect(await keysOn(source)).toHaveLength(3000);
});

async function replicaOf({ port, password, admin }) {
  const replica = await bed.server('replica', { config: [`replicaof 127.0.0.1 ${port}`, `masterauth ${password}`] });
  await expect.poll(() => admin.info('replication')).toMatch(/state=online/);
  return replica;
}

test('a target that snapshots, logs or replicates has the copy there before the source lets go', async () => {
  for (const config of [['save 3600 1'], ['appendonly yes', 'appendfsync everysec']]) {
    const cluster = await bed.cluster({
      nodes: 1,
      spares: 1,
      redis: { config: [...config, 'repl-diskless-sync-delay 0'] },
    });
    const [source, target] = cluster.servers;
    const replica = await replicaOf(target);
    await fill(source.admin, 1000);
    const { report } = await cluster.migrate({ addNodes: [target.node] });
    expect(report.actual.keys).toBeGreaterThan(400);
    expect(await keysOn(replica)).toHaveLength(report.actual.keys);
    await target.restart();
    await expect.poll(() => keysOn(target)).toHaveLength(report.actual.keys);
  }
});

test('a replica that drops off during the copy is waited for', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1, redis: { config: ['repl-diskless-sync-delay 0'] } });
  const [source, target] = cluster.servers;
  const replica = await replicaOf(target);
  await fill(source.admin, 1000);
  const migration = await cluster.start({ addNodes: [target.node] }, { maxBytesPerSecond: 100 });
  await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
  await replica.kill();
  await expect.poll(() => target.admin.info('replication')).toContain('connected_slaves:0');
  await bed.api.throttleMigration({ name: cluster.name, id: migration.id, body: { maxBytesPerSecond: null } });

  const waiting = await cluster.waitFor(
    migration,
    ({ waitingFor, finishedAt }) => finishedAt ?? /replicas/.test(waitingFor),
  );
  expect(waiting).toMatchObject({ state: 'running', slotsMoved: 0 });
  await replica.start();
  const { report } = await cluster.waitFor(migration);
  expect(await keysOn(replica)).toHaveLength(report.actual.keys);
  expect(report.actual.slots).toBe(8192);
});
