import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { TestCluster } from '../harness/bed.ts';
import { fill, keysOn } from '../harness/keyspace.ts';
import { inDatabase, SEVERAL, UNLISTED } from '../migration/values.ts';
import {
  dropCoordinator,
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
beforeAll(async () => (bed = await startBed({ SLOTWISE_FAILOVER_AFTER_MS: '1000' })));
afterEach(() => bed.clear());
afterAll(() => bed.stop());

const slotsOf = async (cluster, id) => (await mapNode(cluster, id)).slots;
const untilLent = (cluster, id) => expect.poll(() => slotsOf(cluster, id)).toBe('');
const waitingFor = async (cluster) => (await finding(cluster, 'recovery-waiting'))?.evidence;

async function relayedCache(name, slots = []) {
  const servers = await Promise.all(['n1', 'n2', 'n3'].map((id) => relayedServer(bed, id)));
  await bed.api.createCluster({
    body: {
      name,
      purpose: 'cache',
      keyMapping: SEVERAL,
      nodes: servers.map(({ node }, index) => ({ ...node, slots: slots[index] })),
    },
  });
  return new TestCluster(bed, name, servers);
}

describe('a cache', () => {
  test('a node that stops, returns and stops again between writes never shows an old value', async () => {
    const cluster = await bed.cluster({ purpose: 'cache' });
    const client = await cluster.connect();
    const n1 = cluster.server('n1');
    const [key] = await namesOn(cluster, 'n1', 1);
    const own = await slotsOf(cluster, 'n1');
    await client.set(key, 'first');
    await n1.admin.save();

    await n1.kill();
    await untilLent(cluster, 'n1');
    expect(await client.get(key)).toBeNull();
    await client.set(key, 'second');
    expect((await nodeView(cluster, 'n1')).lentSlots).toBe(own);

    await n1.start();
    await expect.poll(async () => (await nodeView(cluster, 'n1')).lentSlots).toBeUndefined();
    expect(await slotsOf(cluster, 'n1')).toBe(own);
    expect(await client.get(key)).toBe('second');
    await client.set(key, 'third');
    for (const id of ['n2', 'n3']) await cluster.server(id).admin.set(key, 'leftover');

    await n1.kill();
    await untilLent(cluster, 'n1');
    expect(await client.get(key)).toBeNull();
  });

  test('what a user wrote on a large node while its seal had lapsed is not served after a failover', async () => {
    const cluster = await bed.cluster({ nodes: 2, purpose: 'cache' });
    const [n1, n2] = cluster.servers;
    const [[key], [own]] = await Promise.all(['n1', 'n2'].map((id) => namesOn(cluster, id, 1)));
    const client = await cluster.connect();
    await n2.admin.set(key, 'from before the seal');
    await client.eval("for i = 1, 51000 do redis.call('SET', '{' .. KEYS[1] .. '}' .. i, 1) end", 1, own);
    await expect.poll(() => n2.admin.exists(key)).toBe(0);
    await checks(cluster, 'n2', 5);

    await n2.admin.multi().acl('SETUSER', 'default', '~*').set(key, 'old').exec();
    await expect.poll(() => n2.admin.acl('DRYRUN', 'default', 'GET', key)).not.toBe('OK');
    await client.set(key, 'new');
    await n1.kill();
    await untilLent(cluster, 'n1');
    expect(await client.get(key)).toBeNull();
  });

  test('a failover waits for no scan of a large heir, and flushes one that may have copies', async () => {
    const cluster = await relayedCache('large', ['0-9999', '10000-12999', '13000-16383']);
    const [n1, n2, n3] = cluster.servers;
    await expect.poll(async () => (await viewOf(cluster)).sealed).toBe(true);
    const client = await cluster.connect();
    const [[tag], [kept], [flushed]] = await Promise.all(['n1', 'n3', 'n2'].map((id) => namesOn(cluster, id, 1)));
    await fill(client, 3000, { prefix: `{${tag}}` });
    // Each node is swept once as it grows large, and a migration waits for that.
    for (const [own, id] of [
      [kept, 'n3'],
      [flushed, 'n2'],
    ]) {
      await (await staleConnection(cluster, id)).set(tag, 'from before the seal');
      await fill(client, 51_000, { prefix: `{${own}}` });
      await expect.poll(() => cluster.server(id).admin.keys(tag)).toEqual([]);
    }
    const migration = await cluster.start(
      { moves: [{ slots: await slotsOf(cluster, 'n1'), to: 'n2' }] },
      { maxBytesPerSecond: 100 },
    );
    await cluster.waitFor(migration, ({ keysCopied }) => keysCopied > 0);
    for (const db of [1, UNLISTED]) await inDatabase(n2, db, (admin) => admin.set('key', 'old'));
    let release;
    const released = new Promise((resolve) => (release = resolve));
    bed.onStop(release);
    for (const { relay } of [n2, n3])
      relay.inspect = (chunk, _, link) => chunk.includes('\r\nSCAN\r\n') && link.hold('reply', released);

    await n1.kill();
    await untilLent(cluster, 'n1');
    expect(await keysOn(n2)).toEqual([]);
    const valueIn = (db) => inDatabase(n2, db, (admin) => admin.get('key'));
    expect([await valueIn(1), await valueIn(UNLISTED)]).toEqual([null, 'old']);
    expect(await client.get(`{${kept}}0`)).toBe('value 0');
    expect((await cluster.waitFor(migration)).report.stopped.copiesLeftOn).toEqual(['n2']);
  });

  test('a node that restarts at once is emptied of its snapshot, even without FLUSHDB', async () => {
    const cluster = await bed.cluster({
      nodes: 1,
      purpose: 'cache',
      keyMapping: SEVERAL,
      redis: { config: ['rename-command FLUSHDB ""'] },
    });
    const client = await cluster.connect();
    await client.set('key', 'old');
    for (const db of [1, UNLISTED]) await inDatabase(cluster.server('n1'), db, (admin) => admin.set('key', 'old'));
    await cluster.server('n1').admin.save();
    await client.set('key', 'new');
    await cluster.server('n1').restart();
    expect(await client.get('key').catch(() => null)).toBeNull();
    await untilArmed(cluster, 'n1');
    expect(await client.get('key')).toBeNull();
    const valueIn = (db) => inDatabase(cluster.server('n1'), db, (admin) => admin.get('key'));
    expect([await valueIn(1), await valueIn(UNLISTED)]).toEqual([null, 'old']);
  });

  test('a node that was only cut off is fenced and emptied on its return', async () => {
    const cluster = await relayedCache('one-cut');
    const client = await cluster.connect();
    const [key] = await namesOn(cluster, 'n1', 1);
    await client.set(key, 'old');
    const [onDead, onHeir] = [await staleConnection(cluster, 'n1'), await staleConnection(cluster, 'n2')];

    cluster.server('n1').cutOff();
    await untilLent(cluster, 'n1');
    await expect.poll(() => onHeir.get('any').catch(({ message }) => message)).toMatch(/NOPERM/);
    await client.del(key);
    cluster.server('n1').heal();
    await untilArmed(cluster, 'n1');
    await expect(onDead.get(key)).rejects.toThrow(/NOPERM/);
    await expect.poll(async () => (await cluster.locate(key)).node).toBe('n1');
    expect(await client.get(key)).toBeNull();
  });

  test('nothing moves when the coordinator is cut off from most nodes', async () => {
    const cluster = await relayedCache('most-cut');
    const client = await cluster.connect();
    await fill(client, 100);
    for (const id of ['n1', 'n2']) cluster.server(id).cutOff();
    await expect.poll(() => waitingFor(cluster), { interval: 200 }).toMatch(/may be the coordinator that is cut off/);
    await fill(client, 100);
    for (const id of ['n1', 'n2']) cluster.server(id).heal();
    await expect.poll(async () => (await viewOf(cluster)).health).toBe('healthy');
    expect((await cluster.map()).version).toBe(1);
    expect(await client.dbsize()).toBe(100);
  });

  test('nothing moves below the floor of live nodes', async () => {
    const cluster = await bed.cluster({ purpose: 'cache', minLiveNodes: 3 });
    await cluster.server('n1').kill();
    await expect.poll(() => waitingFor(cluster), { interval: 200 }).toMatch(/minLiveNodes of 3/);
    expect(await slotsOf(cluster, 'n1')).not.toBe('');
    await bed.api.updateCluster({ name: cluster.name, body: { minLiveNodes: null } });
    await untilLent(cluster, 'n1');
  });

  test("a failover does not wait for a viewer's check, nor for those behind it", async () => {
    const cluster = await relayedCache('checked');
    const { relay } = cluster.server('n2');
    let scans = 0;
    let release;
    const released = new Promise((resolve) => (release = resolve));
    relay.inspect = (chunk, _, link) => chunk.includes('\r\nSCAN\r\n') && scans++ === 0 && link.hold('reply', released);
    const check = () => bed.api.checkCluster({ name: cluster.name }).catch((error) => error);
    const checking = [check(), check(), check()];
    await expect.poll(() => scans).toBe(1);
    await checks(cluster, 'n1', 3);
    await cluster.server('n1').kill();
    await untilLent(cluster, 'n1');
    release();
    for (const answer of await Promise.all(checking)) expect(answer).toMatchObject(problem('illegal-transition', /n1/));
    expect((await check()).nodes[1].error).toBeUndefined();
  });

  test("a stranger at a node's address is not emptied, and the slots are lent as for a dead node", async () => {
    const cluster = await bed.cluster({ nodes: 2, spares: 1, purpose: 'cache' });
    const [n1, , stranger] = cluster.servers;
    await stranger.admin.set('theirs', 1);
    await stranger.admin.save();
    await n1.kill();
    copyFileSync(join(stranger.dir, 'dump.rdb'), join(n1.dir, 'dump.rdb'));
    await n1.start();
    await checks(cluster, 'n1', 3);
    expect(await n1.admin.keys('*')).toEqual(['theirs']);
    await untilLent(cluster, 'n1');
    expect((await nodeView(cluster, 'n1')).error).toMatch(/no sign of cluster/);

    await n1.admin.flushdb();
    await expect.poll(() => slotsOf(cluster, 'n1')).not.toBe('');
  });

  test('the slots of a node on a large ring are lent to all the others', async () => {
    const cluster = await bed.cluster({ purpose: 'cache', strategy: { type: 'ring', virtualNodes: 10_000 } });
    await cluster.migrate({ weights: { n1: 4, n2: 4, n3: 4 } });
    await cluster.server('n1').kill();
    await untilLent(cluster, 'n1');
    for (const id of ['n2', 'n3']) expect((await nodeView(cluster, id)).slots / 8192).toBeCloseTo(1, 1);
  });

  test('a node that was made a replica has its slots lent', async () => {
    const cluster = await bed.cluster({ nodes: 2, spares: 1, purpose: 'cache' });
    await cluster.server('n1').admin.replicaof('127.0.0.1', cluster.server('n3').port);
    await untilLent(cluster, 'n1');
  });

  test('a node that turns away new connections is alive, and keeps its slots', async () => {
    const cluster = await bed.cluster({ purpose: 'cache' });
    const { admin } = cluster.server('n1');
    await admin.config('SET', 'maxclients', 1);
    await dropCoordinator({ admin });
    await untilStatus(cluster, 'n1', 'down');
    await checks(cluster, 'n2', 20);
    expect((await cluster.map()).version).toBe(1);
    expect((await nodeView(cluster, 'n1')).error).toMatch(/max number of clients/);
  });

  test('the doctor keeps saying why lent slots cannot go back', async () => {
    const cluster = await bed.cluster({ nodes: 2, purpose: 'cache' });
    const n1 = cluster.server('n1');
    await n1.admin.config('SET', 'maxmemory', '3mb');
    await n1.admin.config('REWRITE');
    await n1.kill();
    await untilLent(cluster, 'n1');
    await fill(await cluster.connect(), 1000, { value: () => 'x'.repeat(10_000) });
    await n1.start();
    await expect.poll(() => waitingFor(cluster)).toMatch(/bound to fail/);
    for (let again = 0; again < 3; again++) {
      await checks(cluster, 'n1', 2);
      expect(await waitingFor(cluster)).toMatch(/bound to fail/);
    }
    await n1.admin.config('SET', 'maxmemory', 0);
    await expect.poll(() => slotsOf(cluster, 'n1')).not.toBe('');
  });

  test('a failover ends a paused migration', async () => {
    const cluster = await bed.cluster({ purpose: 'cache' });
    const client = await cluster.connect();
    await fill(client, 3000);
    const migration = await cluster.start({ weights: { n2: 0 } }, { maxBytesPerSecond: 100 });
    await cluster.waitFor(migration, ({ phase }) => phase === 'copy');
    await bed.api.pauseMigration({ name: cluster.name, id: migration.id });
    await cluster.server('n1').kill();
    await untilLent(cluster, 'n1');
    expect((await cluster.waitFor(migration)).state).toBe('failed');
    await fill(client, 3000);
    expect(await client.dbsize()).toBe(3000);
  });
});

describe('a store', () => {
  test('waits for a dead node, and drops it only on a word that names the loss', async () => {
    const cluster = await bed.cluster();
    const client = await cluster.connect();
    await fill(client, 300);
    const n1 = cluster.server('n1');
    const lost = (await keysOn(n1)).length;
    const { user } = await mapNode(cluster, 'n1');
    const drop = (id, body) => bed.api.dropNode({ name: cluster.name, id, body });
    await n1.admin.save();
    await n1.admin.config('REWRITE');
    await untilStatus(cluster, 'n1', 'up');
    await expect(drop('n1', { acceptLossOf: 'n1' })).rejects.toMatchObject(problem('illegal-transition', /not down/));

    await n1.kill();
    await untilStatus(cluster, 'n1', 'down');
    await checks(cluster, 'n2', 30);
    expect((await cluster.map()).version).toBe(1);
    for (const body of [{}, { acceptLossOf: 'n2' }]) {
      await expect(drop('n1', body)).rejects.toMatchObject(
        problem('confirmation-needed', /loses every key in its 5,46\d slots/),
      );
    }
    expect((await drop('n1', { acceptLossOf: 'n1' })).nodes.map(({ id }) => id)).toEqual(['n2', 'n3']);
    await expect.poll(() => client.dbsize()).toBe(300 - lost);
    await fill(client, 300);

    await n1.start();
    await expect.poll(() => enabledUsers(n1)).not.toContain(user);
    expect(await keysOn(n1)).toHaveLength(lost);
  });

  test("keys that a former owner holds of a dropped node's slots come back only on a word", async () => {
    const cluster = await bed.cluster({ strategy: 'jump' });
    const [key] = await namesOn(cluster, 'n1', 1);
    await cluster.server('n2').admin.set(key, 'only copy');
    await bed.api.repairCluster({ name: cluster.name, body: {} });
    await cluster.server('n1').kill();
    await untilStatus(cluster, 'n1', 'down');
    const drop = (body) => bed.api.dropNode({ name: cluster.name, id: 'n1', body: { acceptLossOf: 'n1', ...body } });
    await expect(drop()).rejects.toMatchObject(problem('confirmation-needed', /n2 still holds keys/));
    expect((await drop({ strays: 'restore-missing' })).strategy).toEqual({ type: 'slots' });
    expect(await (await cluster.connect()).get(key)).toBe('only copy');
  });
});
