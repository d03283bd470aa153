import { beforeAll, describe, expect, test } from 'vitest';
import { blockedOn, callsOf, failureOf, keyOn, PATIENT, times, useBed } from './support.ts';

const shared = useBed();
let cluster, redis;

beforeAll(async () => {
  cluster = await shared.bed.cluster({ redis: { config: ['rename-command SUBSTR SLICE.OF'] } });
  redis = await cluster.connect(PATIENT);
});

const onEach = (probe, servers = cluster.servers) => Promise.all(servers.map(probe));

describe('routing', () => {
  test('keys written with a prefix are read by their full names', async () => {
    const prefixed = await cluster.connect({ ...PATIENT, keyPrefix: 'app:' });
    await Promise.all(times(1000, (i) => prefixed.set(`k${i}`, i)));
    expect(await Promise.all(times(1000, (i) => redis.get(`app:k${i}`)))).toEqual(times(1000, String));
  });

  test('MGET of 100 scattered keys and an absent one asks each node once, and answers in order', async () => {
    const keys = times(100, (i) => `scattered${i}`);
    await redis.mset(keys.flatMap((key) => [key, key]));
    await onEach(({ admin }) => admin.config('RESETSTAT'));
    expect(await redis.mget(keys.toSpliced(50, 0, 'absent'))).toEqual(keys.toSpliced(50, 0, null));
    expect(await onEach((server) => callsOf(server, 'mget'))).toEqual([1, 1, 1]);
  });

  test.each([
    'XGROUP CREATE k1 k2 $ MKSTREAM',
    'XREAD COUNT 2 STREAMS k1 k2 0 0',
    'XREADGROUP GROUP k3 k4 STREAMS k1 k2 > >',
    'XINFO STREAM k1',
    'EVAL return 2 k1 k2 k3',
    'FCALL k3 1 k1 k2',
    'OBJECT ENCODING k1',
    'MEMORY USAGE k1 SAMPLES 5',
    'ZUNIONSTORE k1 2 k2 k3 WEIGHTS 1 2',
    'ZINTERCARD 2 k1 k2 LIMIT 1',
    'SORT k1 BY nosort GET # LIMIT 0 1 STORE k2',
    'GEORADIUS k1 0 0 1 km STOREDIST k2',
    'BITOP AND k1 k2 k3',
    'LMPOP 2 k1 k2 LEFT',
    'ZDIFF 2 k1 k2 WITHSCORES',
    'COPY k1 k2 REPLACE',
  ])('the keys of %s are those of COMMAND GETKEYS', async (line) => {
    // Exactly the arguments that the SDK takes for keys get the prefix, whose tag also puts them in one slot.
    const prefixed = await cluster.connect({ ...PATIENT, keyPrefix: '{p}' });
    const words = line.split(' ');
    const { admin } = cluster.server(redis.locate('{p}').node);
    await admin.config('SET', 'slowlog-log-slower-than', 0, 'slowlog-max-len', 10_000);
    await admin.slowlog('RESET');
    await prefixed.call(...words).catch(() => {});
    const logged = (await admin.slowlog('GET', -1)).map((entry) => entry[3]);
    const sent = logged.find((args) => args[0] === words[0] && args.some((arg) => arg.startsWith('{p}')));
    expect(sent.filter((arg) => arg.startsWith('{p}')).map((key) => key.slice(3))).toEqual(
      await admin.command('GETKEYS', ...words),
    );
    await prefixed.quit();
  });

  test('the calls of one turn reach a node in one write', async () => {
    const key = keyOn(redis, 'n1');
    const { admin } = cluster.server('n1');
    const reads = async () => Number(/total_reads_processed:(\d+)/.exec(await admin.info('stats'))[1]);
    // The coordinator's health checks are reads too, so the quietest of a few rounds is taken.
    await expect
      .poll(async () => {
        const before = await reads();
        await Promise.all(times(200, () => redis.get(key)));
        return (await reads()) - before - 1;
      })
      .toBe(1);
  });

  test('a command that only the server knows is routed by its keys, in its turn', async () => {
    const keys = times(20, (i) => `sliced${i}`);
    const replies = keys.map((key) => [redis.set(key, key), redis.call('SLICE.OF', key, 1, -1), redis.del(key)][1]);
    expect(await Promise.all(replies)).toEqual(keys.map((key) => key.slice(1)));
    await expect(redis.call('NO.SUCH', 'k')).rejects.toThrow("unknown command 'no.such'");
    await expect(redis.call('constructor', 'k')).rejects.toThrow('unknown command');
  });

  test('a big pipeline of such commands asks where their keys are once', async () => {
    const client = await cluster.connect(PATIENT);
    await onEach(({ admin }) => admin.config('RESETSTAT'));
    const outcomes = await client.pipeline(times(300, (i) => ['call', 'SLICE.OF', `none${i}`, 0, 1])).exec();
    expect(outcomes).toEqual(times(300, () => [null, '']));
    expect((await onEach((server) => callsOf(server, 'command\\|info'))).sort()).toEqual([0, 0, 1]);
  });

  test('a burst made before the connections have opened is no stall', async () => {
    const client = redis.duplicate({ maxQueuedCommands: 10 });
    const early = times(20, () => client.incr('burst'));
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 300);
    expect(await Promise.all([...early, client.incr('burst')])).toEqual(times(21, (i) => i + 1));
    await client.quit();
  });

  test('a call without its keys gets the error of the server', async () => {
    await expect(redis.get()).rejects.toThrow("wrong number of arguments for 'get'");
    await expect(redis.eval('return 1', 1e12, 'k')).rejects.toThrow('Number of keys');
  });

  test('a script takes any number of keys', async () => {
    expect(await redis.eval('return #KEYS', 200_000, Array(200_000).fill('k'))).toBe(200_000);
  });

  test('stringNumbers keeps large integers exact', async () => {
    const exact = await cluster.connect({ ...PATIENT, stringNumbers: true });
    expect(await exact.incrby('large', '9007199254740993')).toBe('9007199254740993');
    expect(await exact.exists('large', ...times(9, String))).toBe('1');
  });
});

describe('refusals', () => {
  test.each([
    ['RESET', /refuses a stale client/],
    ['hello 3', /refuses a stale client/],
    ['Auth default secret', /refuses a stale client/],
    ['COPY {a}1 {a}2 db 1', /another database/],
    ['SORT list BY weight_*', /mget/],
    ['SORT_RO list GET name_*', /mget/],
    ['WATCH key', /withWatch/],
    ['MULTI', /multi\(\)/],
    ['FLUSHALL', /scanStream/],
    ['CLIENT REPLY OFF', /shared/],
    ['SCRIPT DEBUG YES', /lone server/],
    ['FT.SEARCH index word', /one node/],
    ['BLESS SCAN 0 NO-EVICT', /one node/],
    ['CONFIG GET *', /own credentials/],
  ])('%s is refused with a reason, by every way of sending it', async (line, advice) => {
    const words = line.split(' ');
    const refusal = { code: 'unsupported-command', message: expect.stringMatching(advice) };
    expect(await failureOf(redis.call(...words))).toMatchObject(refusal);
    expect(await failureOf(redis.callBuffer(Buffer.from(words[0]), words.slice(1)))).toMatchObject(refusal);
    if (line === 'MULTI') return;
    expect((await redis.pipeline([['call', ...words]]).exec())[0][0]).toMatchObject(refusal);
    expect((await failureOf(redis.multi([['call', ...words]]).exec())).code).toBe('unsupported-command');
  });

  test('keys in different slots get a CROSSSLOT error that explains hash tags, and nothing runs', async () => {
    for (const attempt of [
      redis.rename('a', 'b'),
      redis.msetnx('a', 1, 'b', 2),
      redis.blpop('a', 'b', 0),
      redis.eval('return 1', 2, 'a', 'b'),
      redis.multi().set('a', 1).set('b', 2).exec(),
      redis.withWatch(['a', 'b'], () => {}),
      redis.withWatch('a', (tx) => tx.multi().set('b', 1).exec()),
    ].map(failureOf)) {
      expect(await attempt).toMatchObject({
        code: 'cross-slot',
        message: expect.stringMatching(/^CROSSSLOT.*hash tag/),
      });
    }
    expect(await redis.exists('a', 'b')).toBe(0);
  });

  test('reserved keys and channels are refused', async () => {
    for (const attempt of [
      redis.get('slotwise:map'),
      redis.del('a', Buffer.from('slotwise:map')),
      redis.multi().set('slotwise:map', 1).exec(),
      redis.publish('slotwise:maps', 99),
      redis.subscribe('slotwise:maps'),
    ].map(failureOf)) {
      expect((await attempt).code).toBe('reserved-key');
    }
  });

  test('a cursor that was turned into a number is refused, not misread', async () => {
    const [cursor] = await redis.scan(0);
    await expect(redis.scan(Number(cursor))).rejects.toThrow(/invalid cursor/);
  });
});

describe('withWatch', () => {
  test('gives null after a conflict, and keeps concurrent callers apart', async () => {
    const attempt = (key, interfere) =>
      redis.withWatch([key], async (tx) => {
        await (interfere ? redis.set(key, 'theirs') : tx.get(key));
        return tx.multi().set(key, 'mine').exec();
      });
    expect(await Promise.all([attempt('{w}1', true), attempt('{w}2', false)])).toEqual([null, [[null, 'OK']]]);
    expect(await redis.mget('{w}1', '{w}2')).toEqual(['theirs', 'mine']);
  });

  test('leaves no WATCH behind for the next caller, and never runs a second, unwatched EXEC', async () => {
    const client = await cluster.connect({ ...PATIENT, maxExclusiveConnections: 1 });
    await expect(client.withWatch('{w}3', () => Promise.reject(new Error('mine')))).rejects.toThrow('mine');
    await client.set('{w}3', 'changed');
    await client.withWatch('{w}4', async (tx) => {
      expect(await tx.multi().incr('{w}4').exec()).toEqual([[null, 1]]);
      await expect(tx.multi().incr('{w}4').exec()).rejects.toThrow(/withWatch again/);
    });
  });
});

test('a blocked call holds up no other', async () => {
  const popped = redis.blpop('{q}jobs', 0);
  expect(await redis.incr('{q}count')).toBe(1);
  await redis.rpush('{q}jobs', 'job');
  expect(await popped).toEqual(['{q}jobs', 'job']);
});

test('a blocking call runs after the calls made before it', async () => {
  await redis.blpop('{turn}warm', 0.01);
  const busy = redis.eval('for i = 1, 1e6 do end', 1, '{turn}');
  const calls = times(5000, () => redis.rpush('{turn}list', 'old'));
  calls.push(busy, redis.del('{turn}list'));
  const [popped] = await Promise.all([redis.blpop('{turn}list', 0.01), ...calls]);
  expect(popped).toBe(null);
});

test('more blocking calls than connections take turns, and each gets its own element', async () => {
  const client = await cluster.connect({ ...PATIENT, maxExclusiveConnections: 20 });
  const popped = Promise.all(times(2000, () => client.blpop('crowd', 0)));
  await expect.poll(() => blockedOn(cluster.server(client.locate('crowd').node))).toBe(20);
  await client.rpush('crowd', times(2000, String));
  expect((await popped).map(([, element]) => Number(element)).sort((a, b) => a - b)).toEqual(times(2000, Number));
});

test('a subscriber hears bytes and patterns, runs commands too, and stops hearing when it unsubscribes', async () => {
  const subscriber = redis.duplicate();
  const heard = [];
  subscriber.on('messageBuffer', (...parts) => heard.push(parts)).on('pmessage', (...parts) => heard.push(parts));
  expect([await subscriber.subscribe('a', 'b'), await subscriber.psubscribe('c*')]).toEqual([2, 3]);
  expect((await redis.pubsub('CHANNELS')).sort()).toEqual(['a', 'b']);
  expect(await subscriber.publish('a', Buffer.from([255]))).toBe(1);
  await expect.poll(() => heard).toEqual([[Buffer.from('a'), Buffer.from([255])]]);
  expect(await subscriber.unsubscribe()).toBe(1);
  expect([await redis.publish('b', 'unheard'), await redis.publish('cat', 'heard')]).toEqual([0, 1]);
  await expect.poll(() => heard.slice(1)).toEqual([['c*', 'cat', 'heard']]);
  await subscriber.quit();
});

test('keyspace commands skip a key that lies on a node which does not own it', async () => {
  const empty = await shared.bed.cluster({ nodes: 2 });
  const client = await empty.connect(PATIENT);
  await empty.server('n2').admin.set(keyOn(client, 'n1'), 'leftover');
  expect([await client.dbsize(), await client.keys('*'), await client.randomkey()]).toEqual([0, [], null]);
  await client.set('own', 1);
  const iterated = [];
  for await (const key of client.scanIterator()) iterated.push(key);
  expect([await client.dbsize(), iterated, await client.randomkey()]).toEqual([1, ['own'], 'own']);
});

describe('range', () => {
  const all = async (entries) => {
    const found = [];
    for await (const entry of entries) found.push(entry);
    return found;
  };

  test('on a numeric cluster reads ids in order, from their node alone', async () => {
    const numeric = await shared.bed.cluster({
      keyMapping: { type: 'numeric', maxId: 30_000 },
      strategy: { type: 'range' },
    });
    const client = await numeric.connect(PATIENT);
    const key = (id) => `customer:${id}`;
    await client.mset(times(10_000, (i) => [key(3 * i), i]).flat());
    await onEach(({ admin }) => admin.config('RESETSTAT'), numeric.servers);
    expect(await all(client.range({ from: 1000, to: 2001, key }))).toEqual(
      times(334, (i) => ({ id: 1002 + 3 * i, key: key(1002 + 3 * i), value: String(334 + i) })),
    );
    expect((await onEach((server) => callsOf(server, 'mget'), numeric.servers)).map(Boolean)).toEqual([
      true,
      false,
      false,
    ]);
    await client.hset(key(40_001), 'name', 'Ada');
    expect(await all(client.range({ from: 40_000, to: 40_002, key, read: (name) => client.hgetall(name) }))).toEqual([
      { id: 40_001, key: key(40_001), value: { name: 'Ada' } },
    ]);
    await expect(all(client.range({ from: 'a', to: 5, key }))).rejects.toThrow(/whole numbers/);
  });

  test('on a lexical cluster scans the owning nodes alone, sorts, and is bounded', async () => {
    const lexical = await shared.bed.cluster({
      keyMapping: { type: 'lexical', splits: [...'cfilorux'], spread: { 1: ['b*'] } },
      strategy: { type: 'range' },
    });
    const client = await lexical.connect(PATIENT);
    const names = ['zoe', 'bob', 'ada', 'user:{bea}', 'cy', 'dan', 'max', 'al'];
    await client.mset(names.flatMap((name) => [name, name.length]));
    await onEach(({ admin }) => admin.config('RESETSTAT'), lexical.servers);
    const found = await all(client.range({ from: 'al', to: 'cy' }));
    expect(found).toEqual(['al', 'user:{bea}', 'bob', 'cy'].map((key) => ({ key, value: String(key.length) })));
    expect(await callsOf(lexical.server('n3'), 'scan')).toBe(0);
    expect((await failureOf(all(client.range({ from: 'a', to: 'zz', maxKeys: 3 })))).code).toBe('limit-exceeded');
    const counter = client.splitCounter('visits');
    expect(new Set(counter.keys.map((key) => client.locate(key).node)).size).toBe(3);

    // Keys that are not spread lie at home, wherever they sort.
    await client.select(1);
    await client.mset(names.flatMap((name) => [name, name.length]));
    expect(await all(client.range({ from: 'al', to: 'cy' }))).toEqual(found);
  });
});
