import { createHash } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { blockedOn, cutOffClient, during, keyOn, moveKey, PATIENT, relayedCluster, times, useBed } from './support.ts';

const shared = useBed();
let cluster, redis;

beforeAll(async () => {
  cluster = await shared.bed.cluster({ nodes: 3 });
  redis = await cluster.connect(PATIENT);
});

const thereAndBack = (key) => async () => {
  const { node } = await cluster.locate(key);
  await moveKey(cluster, key);
  await moveKey(cluster, key, node);
};

describe.each([
  ['with the map feed', async () => redis],
  ['without the coordinator', () => cutOffClient(cluster, PATIENT)],
])('while a slot moves, %s', (name, clientOf) => {
  const stem = (word) => `${word}-${name.length}-`;

  test('batches over two slots of one node raise no error, and each INCR applies once and in order', async () => {
    const client = await clientOf();
    const [moving, staying] = [keyOn(client, 'n1', stem('moving')), keyOn(client, 'n1', stem('staying'))];
    let count = 0;
    await during(thereAndBack(moving), async () => {
      const batch = times(10, () => [moving, staying].flatMap((key) => [client.incr(key), client.get(key)]));
      const expected = times(10, () => (++count, [count, `${count}`, count, `${count}`]));
      expect(await Promise.all(batch.flat())).toEqual(expected.flat());
    });
    expect(await cluster.server('n1').admin.mget(moving, staying)).toEqual([`${count}`, `${count}`]);
  });

  test('calls of every kind that nobody awaits keep their order', async () => {
    const client = await clientOf();
    const [key, other] = [keyOn(client, 'n2', stem('order')), keyOn(client, 'n3', stem('other'))];
    client.defineCommand('bump', { numberOfKeys: 1, lua: `return redis.call('incr', KEYS[1]) -- ${name}` });
    const rounds = [];
    await during(thereAndBack(key), async () => {
      const base = rounds.length * 10;
      rounds.push(
        Promise.all([
          client.mset(key, base, other, base),
          client.incr(key),
          client.bump(key),
          client.multi().incr(key).exec(),
          client.pipeline().incr(other).incr(key).exec(),
          client.mget(other, key),
        ]).then(([, a, b, c, d, e]) => [a, b, c[0][1], d[1][1], e[1], e[0]].map((value) => value - base).join()),
      );
      await new Promise((resolve) => setTimeout(resolve, 1));
    });
    expect(new Set(await Promise.all(rounds))).toEqual(new Set(['1,2,3,4,4,1']));
  });

  test('each of a stream of transactions commits once', async () => {
    const client = await clientOf();
    const key = stem('transactions');
    const seen = [];
    await during(thereAndBack(key), async () => seen.push((await client.multi().incr(key).exec())[0][1]), 8);
    expect(seen).toEqual(times(seen.length, (i) => i + 1));
    expect(await redis.get(key)).toBe(String(seen.length));
  });

  test('optimistic transactions lose no update', async () => {
    const client = await clientOf();
    const key = stem('optimistic');
    let committed = 0;
    const attempt = async (tx) =>
      tx
        .multi()
        .set(key, Number(await tx.get(key)) + 1)
        .exec();
    await during(thereAndBack(key), async () => (await client.withWatch([key], attempt)) && committed++, 3);
    expect(committed).toBeGreaterThan(0);
    expect(await redis.get(key)).toBe(String(committed));
  });

  test('a watched transaction that the move overtakes gives null and does not run', async () => {
    const client = await clientOf();
    const key = stem('watched');
    const outcome = await client.withWatch(key, async (tx) => {
      await moveKey(cluster, key);
      return tx.multi().incr(key).exec();
    });
    expect([outcome, await client.get(key)]).toEqual([null, null]);
  });

  test('blocked calls follow the slot', async () => {
    const client = await clientOf();
    const [list, zset, stream] = ['list', 'zset', 'stream'].map((kind) => `{${stem('blocked')}}${kind}`);
    await client.xadd(stream, '1-1', 'old', 'entry');
    const replies = Promise.all([
      client.blpop(list, 0),
      client.bzpopmin(zset, 100),
      client.xread('BLOCK', 0, 'STREAMS', stream, '$'),
    ]);
    await expect.poll(() => blockedOn(cluster.server(client.locate(list).node))).toBe(3);
    await moveKey(cluster, list);
    await Promise.all([redis.rpush(list, 'a'), redis.zadd(zset, 1, 'b'), redis.xadd(stream, '2-1', 'new', 'entry')]);
    expect(await replies).toEqual([[list, 'a'], [zset, 'b', '1'], [[stream, [['2-1', ['new', 'entry']]]]]]);
  });
});

test('a blocked call that is sent again keeps only the rest of its timeout, and its place in a stream', async () => {
  const key = '{remaining}stream';
  const target = cluster.server(redis.locate(key).node === 'n1' ? 'n2' : 'n1');
  await redis.xadd(key, '5-0', 'f', 'v');
  const monitor = await target.admin.monitor();
  const resent = new Promise((resolve) => monitor.on('monitor', (_, args) => args[0] === 'xread' && resolve(args)));
  const reply = redis.xread('BLOCK', 900_000, 'STREAMS', key, '$');
  await expect.poll(() => blockedOn(cluster.server(redis.locate(key).node))).toBe(1);
  await moveKey(cluster, key);
  const [, , timeout, , , id] = await resent;
  monitor.disconnect();
  expect(Number(timeout)).toBeLessThan(900_000);
  expect(id).toBe('5-0');
  await redis.xadd(key, '6-0', 'f', 'v');
  await reply;
});

test('a move is announced, with its slot, nodes and version', async () => {
  const events = [];
  redis.on('moved', (event) => events.push(event));
  const before = redis.locate('announced');
  const to = await moveKey(cluster, 'announced');
  await expect.poll(() => events).toEqual([{ slot: before.slot, from: before.node, to, version: expect.any(Number) }]);
  expect(events[0].version).toBeGreaterThan(before.version);
  redis.removeAllListeners('moved');
});

test('a scan of a hash that moves half way misses no field', async () => {
  const fields = times(2000, (i) => `field${i}`);
  await redis.hset('wide', Object.fromEntries(fields.map((field) => [field, 1])));
  const seen = new Set();
  let moved = false;
  for await (const pairs of redis.hscanStream('wide', { count: 20 })) {
    for (let i = 0; i < pairs.length; i += 2) seen.add(pairs[i]);
    if (seen.size > 500 && !moved) moved = await moveKey(cluster, 'wide');
  }
  expect([...seen].sort()).toEqual(fields.sort());
});

describe('when a fourth node joins', () => {
  const KEYS = 100_000;
  const LUA = `redis.call('set', KEYS[1], 'ran') return KEYS[1]`;
  let grown, client, subscriber, staleSubscriber, sha;
  const messages = [];
  const published = [];
  const scans = [];
  const sizes = [];

  beforeAll(async () => {
    grown = await shared.bed.cluster({ nodes: 3, spares: 1 });
    [client, subscriber, staleSubscriber] = await Promise.all([
      grown.connect(PATIENT),
      grown.connect(PATIENT),
      cutOffClient(grown, PATIENT),
    ]);
    await client.mset(times(KEYS, (i) => [`key:${i}`, i]).flat());
    sha = await client.script('LOAD', LUA);
    await client.function(
      'LOAD',
      `#!lua name=lib\nredis.register_function('read', function(k) return redis.call('get', k[1]) end)`,
    );
    const channels = times(20, (i) => `news:${i}`);
    await subscriber.on('message', (_, message) => messages.push(`plain ${message}`)).subscribe(...channels);
    await staleSubscriber.on('pmessage', (_, __, message) => messages.push(`pattern ${message}`)).psubscribe('*');

    // This scan is half way through when the move starts, and goes on from another client after it.
    const straddling = [];
    let cursor = '0';
    const page = async (scanner) => {
      const [next, keys] = await scanner.scan(cursor, 'COUNT', 1000);
      straddling.push(...keys);
      cursor = next;
    };
    while (straddling.length < KEYS / 2) await page(client);
    await during(
      () => grown.migrate({ addNodes: [grown.server('n4').node] }),
      async (caller) => {
        if (caller === 0) return scans.push((await client.scanStream().toArray()).flat());
        if (caller === 1) return sizes.push(await client.dbsize());
        const message = String(published.length);
        published.push(message);
        await client.publish(channels[published.length % channels.length], message);
      },
      3,
    );
    while (cursor !== '0') await page(subscriber);
    scans.push(straddling);
  });

  test('every scan gives every key, and no reserved one', () => {
    expect(scans.length).toBeGreaterThan(2);
    for (const keys of scans) {
      expect(new Set(keys).size).toBe(KEYS);
      expect(keys.filter((key) => !key.startsWith('key:'))).toEqual([]);
    }
  });

  test('DBSIZE counts no copy and no leftover', () => {
    expect(new Set(sizes)).toEqual(new Set([KEYS]));
  });

  test('each message is delivered once, to a subscriber without the coordinator too', async () => {
    expect(times(20, (i) => client.locate(`news:${i}`).node)).toContain('n4');
    const expected = published.flatMap((message) => [`plain ${message}`, `pattern ${message}`]);
    await expect.poll(() => messages.length).toBe(expected.length);
    expect(messages.sort()).toEqual(expected.sort());
  });

  test('functions run on the new node', async () => {
    const key = keyOn(client, 'n4', 'key:');
    expect(await client.fcall('read', 1, key)).toBe(key.slice(4));
  });

  test("EVALSHA runs on each key's owner, and again after SCRIPT FLUSH", async () => {
    expect(sha).toBe(createHash('sha1').update(LUA).digest('hex'));
    for (const round of ['joined', 'flushed']) {
      const keys = times(100, (i) => `${round}:${i}`);
      expect(await Promise.all(keys.map((key) => client.evalsha(sha, 1, key)))).toEqual(keys);
      for (const key of keys) expect(await grown.server((await grown.locate(key)).node).admin.get(key)).toBe('ran');
      await Promise.all(grown.servers.map(({ admin }) => admin.script('FLUSH')));
    }
  });
});

test("a subscriber that lags behind a channel's former node gets its messages in order", async () => {
  const cluster = await relayedCluster(shared.bed, 'lagging');
  const [subscriber, publisher] = [await cluster.connect(PATIENT), await cluster.connect(PATIENT)];
  const channel = keyOn(publisher, 'n1');
  const heard = [];
  subscriber.on('message', (_, message) => heard.push(message));
  await subscriber.subscribe(channel);
  const [source, target] = cluster.servers;
  let catchUp, hasPassedSecond;
  const isMessage = (chunk, direction, text) => direction === 'reply' && chunk.includes(text);
  source.relay.inspect = (chunk, direction, link) =>
    isMessage(chunk, direction, 'before-move') && link.hold('reply', new Promise((resolve) => (catchUp = resolve)));
  target.relay.inspect = (chunk, direction) => (hasPassedSecond ||= isMessage(chunk, direction, 'after-move'));
  await publisher.publish(channel, 'before-move');
  await moveKey(cluster, channel, 'n2');
  await publisher.publish(channel, 'after-move');
  await expect.poll(() => hasPassedSecond).toBe(true);
  await subscriber.get(channel);
  catchUp();
  await expect.poll(() => heard.length).toBe(2);
  expect(heard).toEqual(['before-move', 'after-move']);
});
