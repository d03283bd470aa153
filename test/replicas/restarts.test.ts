import { copyFileSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { keysOn } from '../harness/keyspace.ts';
import { checks, finding, mapNode, nodeView, problem, startBed, untilArmed, viewOf } from '../operations/setup.ts';
import { clusterOf, QUICK_SYNC, replicatedServer, replicaStates, untilInSync, untilPrimary } from './setup.ts';

let bed;
beforeAll(async () => (bed = await startBed()));
afterEach(() => bed.clear());
afterAll(() => bed.stop());

const AOF = ['appendonly yes', 'appendfsync always'];
const addressOf = ({ port }) => `redis://127.0.0.1:${port}`;
const countKeys = async (server) => (await keysOn(server)).length;
const killAll = (...servers) => Promise.all(servers.map((server) => server.kill()));
const write = (client, from, to) =>
  Promise.all(Array.from({ length: to - from }, (_, index) => client.set(`key:${from + index}`, index)));

/** A node with 100 keys. Each element of `configs` is for one server, the primary first. */
const node = (...configs) => nodeWith({}, ...configs);

async function nodeWith(settings, ...configs) {
  const [primary, ...replicas] = await Promise.all(
    configs.map((config) => bed.server('n1', { config: [...QUICK_SYNC.config, ...config] })),
  );
  primary.node.replicas = replicas.map(({ url }) => ({ url }));
  const cluster = await clusterOf(bed, [primary], settings);
  // After a full sync, a replica's AOF has nothing until it has been rewritten.
  for (const { admin } of replicas)
    await expect.poll(() => admin.info('persistence')).toMatch(/aof_rewrite_in_progress:0\s+aof_rewrite_scheduled:0/);
  const client = await cluster.connect();
  await write(client, 0, 100);
  const promote = (body) => bed.api.promote({ name: cluster.name, id: 'n1', body });
  return { cluster, client, primary, replicas, replica: replicas[0], promote };
}

async function expectServed(cluster, server, keys) {
  await untilPrimary(cluster, 'n1', server);
  await untilArmed(cluster, 'n1', server);
  expect(await countKeys(server)).toBe(keys);
}

const untilWaiting = (cluster, server) =>
  expect.poll(async () => (await nodeView(cluster, 'n1')).promotion?.to).toBe(addressOf(server));

describe('after everything has restarted', () => {
  test.each([
    ['a later snapshot', []],
    ['an AOF', AOF],
  ])('a replica with %s becomes the primary', async (_, config) => {
    const { cluster, client, primary, replica } = await node([], config);
    if (config !== AOF) await primary.admin.save();
    await write(client, 100, 150);
    if (config !== AOF) await replica.admin.save();
    await killAll(bed.coordinator, primary, replica);
    await Promise.all([primary.start(), bed.coordinator.start()]);
    await untilWaiting(cluster, primary);
    await replica.start();
    await expectServed(cluster, replica, 150);
    await untilInSync(cluster, 'n1');
    expect(await countKeys(primary)).toBe(150);
  });

  test('the server with the later deletions wins, although it has fewer keys', async () => {
    const { cluster, client, primary, replica } = await node(AOF, []);
    await replica.admin.save();
    await Promise.all(Array.from({ length: 30 }, (_, index) => client.del(`key:${index}`)));
    await killAll(primary, replica);
    await replica.start();
    await primary.start();
    await expectServed(cluster, primary, 70);
    await expect.poll(() => countKeys(replica)).toBe(70);
  });

  test("a trusted user's writes count too", async () => {
    const { cluster, primary, replica } = await node([], AOF);
    const count = async () => Number(await replica.admin.hget('slotwise:position', 'count'));
    await checks(cluster, 'n1', 3);
    await primary.admin.save();
    const before = await count();
    await checks(cluster, 'n1', 3);
    expect(await count()).toBe(before);
    await primary.tester.set('trusted', 1);
    await expect.poll(count).toBeGreaterThan(before);
    await killAll(primary, replica);
    await Promise.all([primary.start(), replica.start()]);
    await expectServed(cluster, replica, 101);
  });

  test('two servers with keys and no position wait for an operator', async () => {
    const { cluster, primary, replica, promote } = await node([], []);
    await bed.coordinator.kill();
    await primary.admin.del('slotwise:position');
    await expect.poll(() => replica.admin.exists('slotwise:position')).toBe(0);
    await Promise.all([primary, replica].map(async (server) => (await server.admin.save(), server.restart())));
    await bed.coordinator.start();
    await expect.poll(async () => (await nodeView(cluster, 'n1')).promotion?.reason).toMatch(/Nothing tells/);
    await promote({ to: `127.0.0.1:${primary.port}`, acceptLoss: true });
    await expectServed(cluster, primary, 100);
    await untilInSync(cluster, 'n1');
  });

  test('a promoted server that starts with replicaof serves again, and copies nobody', async () => {
    const { cluster, client, primary, replica } = await node(AOF, AOF);
    await replica.admin.config('REWRITE');
    await primary.kill();
    await untilPrimary(cluster, 'n1', replica);
    await write(client, 100, 150);
    await killAll(bed.coordinator, replica);
    await Promise.all([primary.start(), replica.start()]);
    await expect.poll(() => replica.output).toMatch(/Unable to AUTH/);
    await bed.coordinator.start();
    await expectServed(cluster, replica, 150);
  });
});

describe('with more databases', () => {
  const listing = (spread) => ({ keyMapping: { type: 'crc16', spread } });
  const inDatabase = async (db, { admin }, ...command) =>
    (
      await admin
        .multi()
        .select(db)
        .call(...command)
        .select(0)
        .exec()
    )[1][1];
  const keysIn = async (db, server) => (await inDatabase(db, server, 'KEYS', 'key:*')).length;

  /** The replica has an AOF, and the primary saves a snapshot that has 100 keys in database 1 too. */
  async function savedNode() {
    const made = await nodeWith(listing({ 1: [] }), [], AOF);
    const other = await made.cluster.connect({ db: 1 });
    await write(other, 0, 100);
    await checks(made.cluster, 'n1', 3);
    return { ...made, other };
  }
  async function restartBoth({ primary, replica }) {
    await killAll(primary, replica);
    await Promise.all([primary.start(), replica.start()]);
  }

  async function chooseReplica({ cluster, replica, promote }) {
    await bed.coordinator.start();
    await expect.poll(async () => (await nodeView(cluster, 'n1')).promotion?.reason).toMatch(/Nothing tells/);
    await promote({ to: replica.url, acceptLoss: true });
  }

  test('writes in one of them count, and a deleted cluster leaves no key of ours there', async () => {
    const made = await savedNode();
    const { cluster, primary, replica, other } = made;
    await primary.admin.save();
    await bed.coordinator.kill();
    await write(other, 100, 150);
    await restartBoth(made);
    await bed.coordinator.start();
    await expectServed(cluster, replica, 100);
    await untilInSync(cluster, 'n1');
    expect(await Promise.all([primary, replica].map((server) => keysIn(1, server)))).toEqual([150, 150]);
    expect((await nodeView(cluster, 'n1')).stats.keys).toBe(250);
    await bed.api.deleteCluster({ name: cluster.name });
    for (const db of [0, 1]) expect(await inDatabase(db, replica, 'KEYS', 'slotwise:*')).toEqual([]);
  });

  test.for(['seen', 'not seen'])(
    'a flush of one that the coordinator has %s does not set the count back',
    async (how) => {
      const made = await savedNode();
      const { cluster, client, primary, replica, other } = made;
      if (how === 'not seen') await bed.coordinator.kill();
      for (let index = 0; index < 20; index++) await other.set('key:0', index);
      await primary.admin.save();
      await inDatabase(1, primary, 'FLUSHDB');
      if (how === 'seen') {
        await expect
          .poll(async () => (await finding(cluster, 'keys-lost'))?.evidence)
          .toContain('a flush of database 1');
        await expect.poll(() => inDatabase(1, primary, 'HEXISTS', 'slotwise:position', 'stamp')).toBe(1);
      }
      await write(client, 100, 101);
      await restartBoth(made);
      if (how === 'not seen') await chooseReplica(made);
      await expectServed(cluster, replica, 101);
      await untilInSync(cluster, 'n1');
      expect(await keysIn(1, primary)).toBe(0);
    },
  );

  test('a flush of one on a primary that has restarted from an old snapshot does not put it ahead', async () => {
    const made = await savedNode();
    const { cluster, client, primary, replica } = made;
    await primary.admin.save();
    await write(client, 100, 150);
    await bed.coordinator.kill();
    await restartBoth(made);
    await inDatabase(1, primary, 'FLUSHDB');
    await chooseReplica(made);
    await expectServed(cluster, replica, 150);
    await untilInSync(cluster, 'n1');
    expect([await countKeys(primary), await keysIn(1, primary)]).toEqual([150, 100]);
  });

  test('one that is no longer listed loses our keys, and its writes still count', async () => {
    const made = await savedNode();
    const { cluster, client, primary, replica, other } = made;
    for (let index = 0; index < 100; index++) await other.del(`key:${index}`);
    await primary.admin.save();
    await bed.api.updateCluster({ name: cluster.name, body: listing({}) });
    await expect.poll(() => primary.admin.info('keyspace')).not.toContain('db1');
    await write(client, 100, 101);
    await restartBoth(made);
    await expectServed(cluster, replica, 101);
  });
});

describe('when the primary restarts', () => {
  test('a replica that was given up while it hung takes over from an older snapshot', async () => {
    const { cluster, client, primary, replica } = await node([], []);
    await primary.admin.save();
    await write(client, 100, 150);
    replica.signal('SIGSTOP');
    await expect.poll(async () => (await mapNode(cluster, 'n1')).waitForReplica).toBeUndefined();
    await primary.restart();
    await untilWaiting(cluster, primary);
    replica.signal('SIGCONT');
    await expectServed(cluster, replica, 150);
  });

  test('it does not wait for a replica that died before its last saved write', async () => {
    const { cluster, client, primary, replica } = await node(AOF, []);
    await replica.kill();
    await expect.poll(() => finding(cluster, 'replica-down')).toBeDefined();
    await write(client, 100, 150);
    await checks(cluster, 'n1', 3);
    await primary.restart();
    await expectServed(cluster, primary, 150);
  });

  test('empty, from users that were saved while no coordinator ran, its replica keeps its keys', async () => {
    const { cluster, primary, replica } = await node([], []);
    await bed.coordinator.kill();
    await primary.admin.config('REWRITE');
    await primary.restart();
    await expect.poll(() => replica.output).toMatch(/Unable to AUTH/);
    expect([await countKeys(primary), await countKeys(replica)]).toEqual([0, 100]);
    await bed.coordinator.start();
    await expectServed(cluster, replica, 100);
  });

  test('into a long load, a replica takes over meanwhile', async () => {
    // Each key takes a second to load, and the server answers in between.
    const slow = ['key-load-delay 1000000', 'loading-process-events-interval-bytes 1024', 'rdbcompression no'];
    const { cluster, client, primary, replica } = await node(slow, []);
    await Promise.all(Array.from({ length: 100 }, (_, index) => client.set(`key:${index}`, 'x'.repeat(1100))));
    await primary.admin.save();
    await killAll(bed.coordinator, primary);
    primary.start().catch(() => {});
    await expect.poll(() => primary.output).toMatch(/Loading RDB/);
    await bed.coordinator.start();
    await expectServed(cluster, replica, 100);
    expect(primary.output).not.toMatch(/Ready to accept/);
  });
});

describe('while no coordinator ran', () => {
  test.each([['DEL', 'slotwise:position'], ['FLUSHDB']])(
    'the position was lost to %s, and the writes since then outlast an older snapshot',
    async (...command) => {
      const { cluster, client, primary, replica, promote } = await node([], AOF);
      await primary.admin.save();
      await bed.coordinator.kill();
      await primary.admin.call(...command);
      await write(client, 0, 150);
      await killAll(primary, replica);
      await Promise.all([primary.start(), replica.start(), bed.coordinator.start()]);
      await expect.poll(async () => (await nodeView(cluster, 'n1')).promotion?.reason).toMatch(/Nothing tells/);
      await promote({ to: replica.url, acceptLoss: true });
      await expectServed(cluster, replica, 150);
    },
  );

  test('a primary that acknowledged alone went on without its replica, and restarted with every write', async () => {
    const { cluster, client, primary, replica } = await node(AOF, []);
    await bed.api.updateCluster({ name: cluster.name, body: { acknowledge: 'primary' } });
    await expect.poll(async () => (await mapNode(cluster, 'n1')).waitForReplica).toBeUndefined();
    await untilInSync(cluster, 'n1');
    await bed.coordinator.kill();
    await replica.admin.client('KILL', 'TYPE', 'master');
    await write(client, 100, 150);
    await primary.restart();
    await bed.coordinator.start();
    await expectServed(cluster, primary, 150);
    await expect.poll(() => countKeys(replica)).toBe(150);
  });
});

describe('node promote', () => {
  test('asked twice at once, promotes the best server and not then the next', async () => {
    const { cluster, primary, replicas, promote } = await node([], AOF, []);
    await expect.poll(() => countKeys(replicas[0])).toBe(100);
    await killAll(bed.coordinator, primary, ...replicas);
    await Promise.all([bed.coordinator, ...replicas].map((server) => server.start()));
    await untilWaiting(cluster, replicas[0]);
    const outcomes = await Promise.allSettled([1, 2].map(() => promote({ acceptLoss: true })));
    expect(outcomes.flatMap(({ reason }) => reason?.code ?? [])).toEqual(['illegal-transition']);
    await expectServed(cluster, replicas[0], 100);
  });

  test('empties a cache server that has loaded a snapshot', async () => {
    const n1 = await replicatedServer(bed, 'n1');
    const [replica] = n1.replicas;
    const cluster = await clusterOf(bed, [n1], { purpose: 'cache' });
    await write(await cluster.connect(), 0, 10);
    await expect.poll(() => countKeys(replica)).toBe(10);
    await replica.admin.save();
    await replica.kill();
    await n1.kill();
    await replica.start();
    await untilWaiting(cluster, replica);
    await bed.api.promote({ name: cluster.name, id: 'n1', body: { acceptLoss: true } });
    await expectServed(cluster, replica, 0);
  });

  test.each([
    ['both servers have died and only the replica has returned', 1],
    ['the primary and one of two replicas have died', 2],
  ])('ends the wait where %s', async (_, count) => {
    const { cluster, client, primary, replicas, promote } = await node([], ...Array(count).fill(AOF));
    const [best, dead = best] = replicas;
    await expect(promote({ acceptLoss: true })).rejects.toMatchObject(problem('illegal-transition', /switchover/));
    await expect.poll(() => countKeys(best)).toBe(100);
    await killAll(bed.coordinator, primary, dead);
    await Promise.all([dead === best && best.start(), bed.coordinator.start()]);

    await untilWaiting(cluster, best);
    expect(await replicaStates(cluster, 'n1')).not.toContain('in-sync');
    const { remedy, promote: offered } = await finding(cluster, 'node-down');
    expect(remedy).toContain(`slotwise node promote ${cluster.name} n1 --accept-loss-of n1`);
    expect([remedy.includes('delete'), offered]).toEqual([false, addressOf(best)]);
    await expect(promote({})).rejects.toMatchObject(problem('confirmation-needed', /acceptLoss/));
    await expect(promote({ to: primary.url, acceptLoss: true })).rejects.toMatchObject(problem('node-unreachable'));
    await expect(promote({ to: 'nowhere:1', acceptLoss: true })).rejects.toMatchObject(problem('not-found'));

    await promote({ to: best.url, acceptLoss: true });
    expect(await client.dbsize()).toBe(100);
    expect(JSON.stringify(await bed.api.listAudit({}))).not.toContain(best.password);
    await Promise.all([primary.start(), dead !== best && dead.start()]);
    await untilInSync(cluster, 'n1');
  });

  test.each(['the replica', 'the primary'])(
    'a replica that returns with writes which the node has lost stays as it is, until an operator chooses %s',
    async (choice) => {
      const { cluster, client, primary, replica, promote } = await node([], []);
      await primary.admin.save();
      await write(client, 100, 150);
      await replica.admin.save();
      const [dump, backup] = ['dump.rdb', 'backup.rdb'].map((name) => join(replica.dir, name));
      await killAll(primary, replica);
      copyFileSync(dump, backup);
      rmSync(dump);
      await Promise.all([primary.start(), replica.start()]);
      await expectServed(cluster, primary, 100);
      await untilInSync(cluster, 'n1');

      await replica.kill();
      copyFileSync(backup, dump);
      await replica.start();
      await expect.poll(() => finding(cluster, 'replica-has-lost-keys')).toMatchObject({ severity: 'critical' });
      await checks(cluster, 'n1', 10);
      expect([await countKeys(replica), (await viewOf(cluster)).health]).toEqual([150, 'degraded']);

      if (choice === 'the replica') await promote({ to: replica.url, acceptLoss: true });
      else await bed.api.updateNode({ name: cluster.name, id: 'n1', body: { acceptDataOf: 'n1' } });
      await untilInSync(cluster, 'n1');
      const keys = choice === 'the replica' ? 150 : 100;
      expect([await countKeys(primary), await countKeys(replica)]).toEqual([keys, keys]);
    },
  );
});

test('no configuration file is written, through a switchover and a failover', async () => {
  const n1 = await replicatedServer(bed, 'n1');
  const servers = [n1, ...n1.replicas];
  const files = () => servers.map(({ dir }) => readFileSync(join(dir, 'redis.conf'), 'utf8'));
  const before = files();
  const cluster = await clusterOf(bed, [n1]);
  await bed.api.switchover({ name: cluster.name, id: 'n1', body: {} });
  await untilInSync(cluster, 'n1');
  await n1.replicas[0].restart();
  await untilPrimary(cluster, 'n1', n1);
  await untilInSync(cluster, 'n1');
  expect(files()).toEqual(before);
});
