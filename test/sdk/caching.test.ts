import { setTimeout as sleep } from 'node:timers/promises';
import { beforeAll, describe, expect, test, vi } from 'vitest';
import { callsOf, cutOffClient, keyOn, moveKey, PATIENT, relayedCluster, times, useBed } from './support.ts';

const shared = useBed();
let cluster, redis, other;

beforeAll(async () => {
  cluster = await shared.bed.cluster();
  [redis, other] = await Promise.all([cluster.connect(PATIENT), cluster.connect(PATIENT)]);
});

describe('fetch', () => {
  test('runs one loader for any number of callers, and stores its value for the ttl', async () => {
    const loader = vi.fn(() => sleep(5, 'loaded'));
    expect(await Promise.all(times(500, () => redis.fetch('once', loader, { ttl: 3600 })))).toEqual(
      times(500, () => 'loaded'),
    );
    expect(await other.fetch('once', loader)).toBe('loaded');
    expect(loader).toHaveBeenCalledTimes(1);
    expect(await redis.ttl('once')).toBeGreaterThan(3000);
  });

  test('keeps a value that was written while the loader ran', async () => {
    expect(await redis.fetch('raced', () => other.set('raced', 'newer').then(() => 'older'))).toBe('newer');
    expect(await redis.get('raced')).toBe('newer');
  });

  test('stores nothing that was loaded before this client deleted the key', async () => {
    const loader = async () => {
      await redis.del('deleted');
      expect(await redis.fetch('deleted', () => null)).toBe(null);
      return 'older';
    };
    expect([await redis.fetch('deleted', loader), await redis.get('deleted')]).toEqual(['older', null]);
  });

  test("passes on a loader's failure without remembering it, and refuses an object", async () => {
    await expect(redis.fetch('failing', () => Promise.reject(new Error('no database')))).rejects.toThrow('no database');
    await expect(redis.fetch('failing', () => ({}))).rejects.toThrow(/JSON.stringify/);
    await expect(redis.fetch('failing', () => 1, { ttl: 0 })).rejects.toThrow(/ttl/);
    expect(await redis.fetch('failing', () => 7)).toBe('7');
  });
});

describe('the near cache', () => {
  const nearCache = { prefixes: ['hot', 'hotter'], maxAgeMs: 3_600_000 };
  let near;

  beforeAll(async () => void (near = await cluster.connect({ ...PATIENT, nearCache })));

  /** Reads until the answer comes from memory. */
  const warm = (key, client = near) =>
    expect
      .poll(async () => {
        const { hits } = client.stats().nearCache;
        await client.get(key);
        return client.stats().nearCache.hits - hits;
      })
      .toBe(1);

  test('answers without the node, until another client changes the key', async () => {
    await other.set('hot1', 'é');
    await warm('hot1');
    const server = cluster.server(near.locate('hot1').node);
    await server.admin.config('RESETSTAT');
    (await near.getBuffer('hot1')).fill(0);
    expect(await Promise.all(times(100, () => near.get('hot1')))).toEqual(times(100, () => 'é'));
    expect(await callsOf(server, 'get')).toBeLessThan(100);
    await other.set('hot1', 'changed');
    await expect.poll(() => near.get('hot1')).toBe('changed');
  });

  test("shows a client's own writes at once", async () => {
    await warm('hot2');
    const replies = [near.set('hot2', 1), near.get('hot2'), near.multi().incr('hot2').exec(), near.get('hot2')];
    expect(await Promise.all(replies)).toEqual(['OK', '1', [[null, 2]], '2']);
  });

  test('serves no key past its expiry', async () => {
    await other.set('hot3', 'brief', 'PX', 150);
    await near.get('hot3');
    await sleep(160);
    expect(await near.get('hot3')).toBe(null);
  });

  test('drops everything after a gap in tracking', async () => {
    await warm('hot4');
    const { admin } = cluster.server(near.locate('hot4').node);
    await admin.multi().client('KILL', 'TYPE', 'pubsub').set('hot4', 'unannounced').exec();
    await expect.poll(() => near.get('hot4')).toBe('unannounced');
  });

  test('follows a change of owner, even without the coordinator', async () => {
    const stale = await cutOffClient(cluster, { ...PATIENT, nearCache });
    const key = keyOn(near, 'n1', 'hot-moving');
    await Promise.all([warm(key), warm(key, stale)]);
    await moveKey(cluster, key);
    await other.set(key, 'moved');
    await expect.poll(() => Promise.all([near.get(key), stale.get(key)])).toEqual(['moved', 'moved']);
  });

  test('feeds no old value to an optimistic transaction, nor hides its write, when announcements are late', async () => {
    const relayed = await relayedCluster(shared.bed, 'late', 1);
    const { relay, admin } = relayed.server('n1');
    const client = await relayed.connect({ ...PATIENT, nearCache });
    await admin.set('hot-stock', 1);
    await warm('hot-stock', client);
    relay.inspect = (chunk, way, link) => chunk.includes('invalidate') && link.hold(way, new Promise(() => {}));
    await admin.set('hot-stock', 10);
    await client.withWatch('hot-stock', async (tx) => {
      const next = Number(await tx.get('hot-stock')) + 1;
      await Promise.all([tx.multi().set('hot-stock', next).exec(), client.get('hot-stock')]);
    });
    expect([await admin.get('hot-stock'), await client.get('hot-stock')]).toEqual(['11', '11']);
  });

  test('keeps to its prefixes and its bounds', async () => {
    const small = await cluster.connect({ ...PATIENT, nearCache: { ...nearCache, maxKeys: 10, maxBytes: 10_000 } });
    await other.set('hot-large', 'x'.repeat(20_000));
    await Promise.all([small.get('cold'), small.get('hot-large')]);
    expect(small.stats().nearCache.keys).toBe(0);
    await expect
      .poll(() => Promise.all(times(100, (i) => small.get(`hot-${i}`))).then(() => small.stats().nearCache.keys))
      .toBe(10);
  });
});

test('a split counter spreads over every node, and every client reads the same sum', async () => {
  const counter = redis.splitCounter('{page}:views');
  await Promise.all([...times(1000, () => counter.incr()), counter.incrby(-10)]);
  expect(await other.splitCounter('{page}:views').get()).toBe(990);
  expect(new Set(counter.keys.map((key) => redis.locate(key).node)).size).toBe(3);
  await counter.del();
  expect(await counter.get()).toBe(0);
});
