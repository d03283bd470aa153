import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import { Cluster, Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { startRedisCluster } from '../bench/redis-cluster.ts';
import { Bed, TestCluster } from '../harness/bed.ts';
import { countUp, fill } from '../harness/keyspace.ts';
import { until } from '../harness/until.ts';
import { OWN_USERS } from '../harness/users.ts';
import { blocksOf, readPage, runBlock } from './manual.ts';

const GUIDES = ['docs/guides/leave.md', 'docs/guides/back-up.md'];
const KEYS = Array.from({ length: 900 }, (_, i) => `key:${i}`);
const VALUES = KEYS.map((_, i) => `value ${i}`);
const REDIS = { password: 'secret', config: ['repl-diskless-sync-delay 0'] };

async function startBed() {
  const bed = await Bed.start();
  onTestFinished(() => bed.stop());
  return bed;
}

async function startApp(settings = {}) {
  const bed = await startBed();
  const keyMapping = { type: 'crc16', groups: { sevens: ['key:7*'] } };
  const app = await bed.cluster({ name: 'app', redis: REDIS, keyMapping, ...settings });
  const redis = await app.connect();
  await fill(redis, KEYS.length);
  const guides = (others) => GUIDES.map((guide) => readPage(guide, app.servers, others)).join('\n');
  const steps = (heading, others?) => blocksOf(guides(others), heading);
  return { bed, app, redis, steps, run: (block) => runBlock(bed.coordinator, block) };
}

function startCopy(bed, file) {
  const config = (server) => (copyFileSync(file, join(server.dir, 'dump.rdb')), []);
  return bed.server('copy', { password: 'secret', config });
}

async function copyOf(bed, server) {
  await server.admin.save();
  return startCopy(bed, join(server.dir, 'dump.rdb'));
}

const restore = (bed, servers) =>
  bed.api.restoreCopies({ body: { name: 'drill', nodes: servers.map(({ url }) => ({ url })) } });

test('leaving for one plain Redis keeps every key, and leaves nothing of Slotwise on it', async () => {
  const { bed, app, redis, steps, run } = await startApp();
  const [gather, release] = steps('Leave for one plain Redis');
  await redis.eval('return 1', 1, 'key:1');
  await run(gather);
  const plain = new Redis(app.server('n1').url);
  bed.onStop(() => plain.disconnect());
  await until('the user to be trusted', () => plain.incr('visits').catch(() => false));
  expect(await redis.incr('visits')).toBe(2);
  await redis.quit();
  await run(release);
  expect(await plain.mget(KEYS)).toEqual(VALUES);
  expect(await plain.dbsize()).toBe(KEYS.length + 1);
  expect((await plain.acl('USERS')).sort()).toEqual(OWN_USERS);
  expect(await plain.function('LIST')).toEqual([]);
});

test('leaving for Redis Cluster carries every key and its expiry', async () => {
  const { bed, redis, steps, run } = await startApp();
  await redis.expire('key:7', 1000);
  await redis.quit();
  const { servers: targets, stop } = await startRedisCluster();
  bed.onStop(stop);
  await Promise.all(targets.map(({ admin }) => admin.config('SET', 'requirepass', 'secret')));

  for (const step of steps('Leave for Redis Cluster', targets)) await run(step);
  const cluster = new Cluster([{ host: '127.0.0.1', port: targets[0].port }], { redisOptions: { password: 'secret' } });
  bed.onStop(() => cluster.disconnect());
  expect(await Promise.all(KEYS.map((key) => cluster.get(key)))).toEqual(VALUES);
  expect(await cluster.ttl('key:7')).toBeGreaterThan(900);
  const sizes = await Promise.all(targets.map(({ admin }) => admin.dbsize()));
  expect(sizes[0] + sizes[1] + sizes[2]).toBe(KEYS.length);
});

test('a restore drill gives a cluster of its own, and the live one notices nothing', async () => {
  const { bed, app, redis, steps, run } = await startApp();
  await run(steps('Back up and restore')[0]);
  const copies = await Promise.all(
    ['n3', 'n1', 'n2'].map((id) => startCopy(bed, join(bed.coordinator.dir, `${id}.rdb`))),
  );
  const stateOf = () =>
    Promise.all([app.map(), ...app.servers.flatMap(({ admin }) => [admin.acl('LIST'), admin.get('slotwise:map')])]);
  const before = await stateOf();
  const traffic = countUp(redis, ['a', 'b', 'c'], 1);

  const aliased = { url: app.servers[0].url.replace('127.0.0.1', 'localhost') };
  const elsewhere = await startBed();
  for (const coordinator of [bed, elsewhere]) {
    await expect(restore(coordinator, [copies[0], aliased, copies[2]])).rejects.toThrow(/is a node's own server/);
  }
  await expect(restore(bed, copies.slice(1))).rejects.toThrow(/no copy of n3/);
  await run(steps('Back up and restore', copies)[1]);

  const drill = new TestCluster(bed, 'drill', copies);
  const restored = await drill.connect();
  expect(await restored.mget(KEYS)).toEqual(VALUES);
  expect(await drill.locate('key:70')).toMatchObject({ ...(await app.locate('key:70')), version: expect.any(Number) });
  await expect(copies[0].tester.get('key:1')).rejects.toThrow('NOPERM');
  await restored.set('key:1', 'changed');
  await bed.api.deleteCluster({ name: 'drill' });

  expect((await traffic.stop()).errors).toEqual([]);
  expect(await redis.mget(KEYS)).toEqual(VALUES);
  expect(await stateOf()).toEqual(before);
});

test('snapshots from both sides of a migration are restored only if every slot is in one of them', async () => {
  const { bed, app, redis } = await startApp({ nodes: 2, keyMapping: { type: 'crc16', spread: { 1: ['*'] } } });
  const [source, target] = app.servers;
  await redis.select(1);
  await fill(redis, KEYS.length, { value: () => 'other' });
  const [earlySource, earlyTarget] = await Promise.all([copyOf(bed, source), copyOf(bed, target)]);
  await app.migrate({ moves: [{ slots: '0-4000', to: 'n2' }] });
  const moved = KEYS.find((key) => redis.locate(key).slot <= 4000);
  await redis.set(moved, 'later');
  const [lateSource, lateTarget] = await Promise.all([copyOf(bed, source), copyOf(bed, target)]);

  const elsewhere = await startBed();
  await expect(restore(elsewhere, [lateSource, earlyTarget])).rejects.toThrow(
    /snapshot of n2 is from before a migration/,
  );
  await restore(elsewhere, [earlySource, lateTarget]);
  expect(await (await new TestCluster(elsewhere, 'drill', []).connect({ db: 1 })).mget(KEYS)).toEqual(
    await redis.mget(KEYS),
  );
});
