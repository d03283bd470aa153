import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { list } from '@ioredis/commands';
import { Frame, itemsOf } from '@slotwise/resp';
import fc from 'fast-check';
import { Redis } from 'ioredis';
import { beforeAll, describe, expect, test } from 'vitest';
import { provideRedisCli } from '../harness/client-programs.ts';
import { blockedOn, during, keyOn, moveKey, relayedCluster, times, useBed } from '../sdk/support.ts';
import { encode } from './raw-client.ts';
import { bulk, startProxy } from './support.ts';

const shared = useBed();
let cluster, proxy, sdk;

beforeAll(async () => {
  cluster = await relayedCluster(shared.bed, 'sessions');
  [proxy, sdk] = await Promise.all([startProxy(cluster), cluster.connect()]);
});

const ownerOf = (key) => cluster.server(sdk.locate(key).node);
const items = (reply) => itemsOf(new Frame(reply));
const untilBlocked = (key, count) => expect.poll(() => blockedOn(ownerOf(key))).toBe(count);

describe('order', () => {
  test('bad input behind changes of subscriptions is reported after them', async () => {
    const client = await proxy.open();
    client.socket.write(Buffer.concat([encode('SUBSCRIBE a', 'UNSUBSCRIBE a'), Buffer.from('*x\r\n')]));
    const replies = [/\nsubscribe/, /\nunsubscribe/, /^-ERR Protocol error/];
    expect(await client.read()).toEqual(replies.map((pattern) => expect.stringMatching(pattern)));
  });

  test.for([[[]], [['SUBSCRIBE earlier', 'UNSUBSCRIBE earlier']]])(
    "a read of a key comes after another connection's SUBSCRIBE to its name, as Celery expects, behind %j",
    async ([before]) => {
      const [waiter, reader] = await Promise.all([proxy.open(), proxy.open()]);
      const key = `result:${before.length}`;
      await reader.ask(`GET ${key}`);
      // The reply to PING shows that the proxy has what was sent with it.
      waiter.send('PING', ...before, `SUBSCRIBE ${key}`);
      await waiter.read(1);
      expect(await reader.pipeline([`GET ${key}`, `PUBLISH ${key} done`])).toEqual(['$-1\r\n', ':1\r\n']);
      expect((await waiter.read(before.length + 2)).at(-1)).toContain('done');
    },
  );

  test("a fast node's replies wait for a slow node's, in a pipeline far longer than the window", async () => {
    const client = await proxy.open();
    const keys = [keyOn(sdk, 'n1', 'order'), keyOn(sdk, 'n2', 'order')];
    cluster.server('n1').relay.delayMs = 5;
    const replies = await client.pipeline(times(5000, (i) => `INCR ${keys[i % 2]}`));
    cluster.server('n1').relay.delayMs = 0;
    expect(replies).toEqual(times(5000, (i) => `:${(i >> 1) + 1}\r\n`));
  });

  test('a reply does not wait for a later command of the same write', async () => {
    const client = await proxy.open();
    const { relay } = cluster.server('n2');
    let release;
    const held = new Promise((resolve) => (release = resolve));
    relay.inspect = (chunk, _, link) => chunk.includes('BITCOUNT') && link.hold('reply', held);
    client.send(...['n1', 'n2'].map((node) => `BITCOUNT ${keyOn(sdk, node, 'absent')}`));
    expect(await client.read(1)).toEqual([':0\r\n']);
    release();
    expect(await client.read(1)).toEqual([':0\r\n']);
  });

  test('nothing after a blocking command runs before it ends, and it follows a move', async () => {
    const client = await proxy.open();
    client.send('BLPOP waited 0', 'SET after 1');
    await untilBlocked('waited', 1);
    await moveKey(cluster, 'waited');
    expect(await sdk.get('after')).toBeNull();
    await sdk.rpush('waited', 'x');
    expect(await client.read(2)).toEqual([`*2\r\n${bulk('waited')}${bulk('x')}`, '+OK\r\n']);
  });

  test('a client that hangs up takes nothing from the list that it waited for', async () => {
    const client = await proxy.open();
    client.send('BLPOP left 0');
    await untilBlocked('left', 1);
    client.socket.destroy();
    await untilBlocked('left', 0);
    await sdk.rpush('left', 'x');
    expect(await sdk.llen('left')).toBe(1);
  });

  test('what a client sends before it hangs up is run and answered, typed lines too', async () => {
    const client = await proxy.open();
    client.socket.end(`${'incr typed\r\n'.repeat(3000)}set "two words" 'é'\n`);
    expect((await client.read()).slice(-2)).toEqual([':3000\r\n', '+OK\r\n']);
    expect(await sdk.get('two words')).toBe('é');
  });

  test('QUIT answers, closes and runs nothing more', async () => {
    const client = await proxy.open();
    client.send('INCR quit', 'QUIT', 'INCR quit');
    expect(await client.read()).toEqual([':1\r\n', '+OK\r\n']);
    expect(await sdk.get('quit')).toBe('1');
  });
});

describe('transactions', () => {
  test.each([
    ['GET undone extra', '+QUEUED', /^-EXECABORT .*wrong number of arguments for 'get'/],
    ['FLUSHALL', '-ERR unsupported-command', /^-EXECABORT /],
    ['KEYS *', '-ERR unsupported-command', /^-EXECABORT /],
    ['INCR elsewhere', '+QUEUED', /^-CROSSSLOT .*hash tag/],
  ])('one with %s applies nothing and says why', async (command, queued, outcome) => {
    const client = await proxy.open();
    const replies = await client.pipeline(['MULTI', 'INCR undone', command, 'EXEC', 'GET undone']);
    expect(replies.slice(2)).toEqual([expect.stringContaining(queued), expect.stringMatching(outcome), '$-1\r\n']);
  });

  test('a WATCH belongs to its connection, and a move of its key counts as a change', async () => {
    const [watcher, other] = [await proxy.open(), await proxy.open()];
    const increment = async (client) => (await client.pipeline(['MULTI', 'INCR watched', 'EXEC']))[2];
    await watcher.ask('WATCH watched');
    expect([await increment(other), await increment(watcher)]).toEqual(['*1\r\n:1\r\n', '*-1\r\n']);
    await watcher.ask('WATCH watched');
    await moveKey(cluster, 'watched');
    expect(await increment(watcher)).toBe('*-1\r\n');
    await watcher.ask('WATCH watched');
    expect(await increment(watcher)).toBe('*1\r\n:2\r\n');
  });
});

test.each([2, 3])(
  'subscribers in RESP%i are counted one by one, and get each message once through a move',
  async (protocol) => {
    const [first, second, publisher] = await Promise.all(times(3, () => proxy.open()));
    const channel = `news${protocol}`;
    const push = (...parts) => `${protocol === 3 ? '>' : '*'}${parts.length}\r\n${parts.map(bulk).join('')}`;
    await first.pipeline([`HELLO ${protocol}`, `SUBSCRIBE ${channel}`, `SSUBSCRIBE ${channel}`]);
    await second.pipeline([`HELLO ${protocol}`, `PSUBSCRIBE ${channel}*`]);
    expect(await publisher.ask(`PUBLISH ${channel} 1`)).toBe(':2\r\n');
    await moveKey(cluster, channel);
    await publisher.pipeline([`PUBLISH ${channel} 2`, `SPUBLISH ${channel} 3`]);
    expect(await first.read(3)).toEqual([
      push('message', channel, '1'),
      push('message', channel, '2'),
      push('smessage', channel, '3'),
    ]);
    expect(await second.read(2)).toEqual(['1', '2'].map((text) => push('pmessage', `${channel}*`, channel, text)));
    first.socket.destroy();
    await expect.poll(() => publisher.ask(`PUBLISH ${channel} 4`)).toBe(':1\r\n');
  },
);

test('SCAN has cursors that fit a number, misses nothing through a move, and refuses an unknown one', async () => {
  const keys = times(300, (i) => `scanned${i}`);
  await sdk.mset(keys.flatMap((key) => [key, 1]));
  const client = await proxy.open();
  const found = new Set();
  for (let cursor = 0, page = 0; cursor !== 0 || page === 0; page++) {
    const [next, batch] = items(await client.ask(`SCAN ${cursor} MATCH scanned* COUNT 20`));
    for (const key of itemsOf(batch)) found.add(String(key));
    cursor = Number(next);
    expect(Number.isSafeInteger(cursor)).toBe(true);
    if (page === 2) await cluster.migrate({ weights: { n1: 2 } });
  }
  expect([...found].sort()).toEqual(keys.sort());
  expect(await client.ask('SCAN 12345')).toMatch(/^-ERR invalid cursor/);
});

test('INFO, CONFIG GET and CLIENT LIST describe one standalone server', async () => {
  const client = await proxy.open();
  const [, version] = /redis_version:(\S+)/.exec(await cluster.server('n1').admin.info('server'));
  const info = await client.ask('INFO');
  for (const line of [
    `redis_version:${version}`,
    'redis_mode:standalone',
    'role:master',
    'loading:0',
    'slotwise_nodes:2',
  ]) {
    expect(info).toContain(`${line}\r\n`);
  }
  await cluster.server('n2').admin.config('SET', 'maxmemory-policy', 'volatile-lru');
  await expect.poll(() => client.ask('CONFIG GET maxmemory-policy')).toContain('volatile-lru');
  await cluster.server('n2').admin.config('SET', 'maxmemory-policy', 'noeviction');
  await client.pipeline(['CLIENT SETNAME web', 'CLIENT SETINFO LIB-NAME raw']);
  expect(await (await proxy.open()).ask('CLIENT LIST')).toMatch(/^id=\d+ addr=127.0.0.1:\d+ name=web .*lib-name=raw/m);
});

test.each([
  ['GET slotwise:map', 'reserved-key'],
  ['MGET a slotwise:map', 'reserved-key'],
  ['RENAME a slotwise:map', 'reserved-key'],
  ['WATCH slotwise:map', 'reserved-key'],
  ['MEMORY USAGE slotwise:map', 'reserved-key'],
  ['EVAL return 1 slotwise:map', 'reserved-key'],
  ['PUBLISH slotwise:maps 9', 'reserved-key'],
  ['SUBSCRIBE slotwise:maps', 'reserved-key'],
  ['COPY {a}1 {a}2 DB 1', 'another database'],
  ['COPY {a}1 {a}2 DB\0x 1', 'another database'],
  ['SORT a STORE\0x slotwise:map', 'reserved-key'],
  ['SORT a GET\0x slotwise:*', 'KEY PATTERN'],
  ['CONFIG SET maxmemory 1', "node's own credentials"],
  ['ACL LIST', "node's own credentials"],
  ['MONITOR', "node's own credentials"],
  ['FLUSHDB', 'UNLINK'],
  ['CLUSTER SLOTS', 'standalone'],
  ['CLIENT TRACKING ON', 'cache off'],
  ['CLIENT REPLY OFF', 'SETNAME'],
  ['CLIENT KILL ID 1', 'SETNAME'],
  ['NONSENSE a', 'unknown command'],
])('%j is refused with a reason, and the connection goes on', async (command, reason) => {
  const [refusal, pong] = await (await proxy.open()).pipeline([command, 'PING']);
  expect(refusal).toMatch(/^-ERR /);
  expect(refusal).toContain(reason);
  expect(pong).toBe('+PONG\r\n');
});

test.each([[[]], [['MULTI']]])('a refused SELECT closes the connection, after %j too', async (before) => {
  const client = await proxy.open();
  client.send(...before, 'SELECT 1', 'EXEC', 'SET misplaced 1');
  expect((await client.read()).slice(before.length)).toEqual([expect.stringContaining('does not list database 1')]);
  expect(await sdk.exists('misplaced')).toBe(0);
});

test('no client that asks for another database writes into database 0', async () => {
  const redis = new Redis(proxy.url, { db: 1, maxRetriesPerRequest: 1 }).on('error', () => {});
  await expect(redis.set('unselected', 1).finally(() => redis.disconnect())).rejects.toThrow();
  const args = ['-p', String(proxy.port), '-n', '2', 'SET', 'unselected', '1'];
  const env = { ...process.env, REDISCLI_AUTH: proxy.token };
  await expect(promisify(execFile)(provideRedisCli(), args, { env })).rejects.toThrow('does not list database 2');
  const other = await cluster.connect();
  const outcomes = await Promise.allSettled([other.select(1), other.set('unselected', 1)]);
  expect(outcomes.map(({ reason }) => reason.code)).toEqual(['unsupported-command', 'unsupported-command']);
  await expect(other.set('unselected', 1)).rejects.toMatchObject({ code: 'closed' });
  expect(await sdk.exists('unselected')).toBe(0);
});

test('a write whose reply is lost says that its outcome is unknown, and is not sent again', async () => {
  const client = await proxy.open();
  const { relay } = ownerOf('lost');
  await client.ask('SET lost 41');
  relay.inspect = (chunk, direction, link) => String(chunk) === ':42\r\n' && link.cut();
  expect(await client.ask('INCR lost')).toMatch(/^-ERR outcome-unknown: INCR .* may have been applied/);
  relay.inspect = undefined;
  expect(await client.ask('GET lost')).toBe(bulk('42'));
});

test("a damaged request closes its own connection after the earlier replies, and never a node's", async () => {
  const bystander = await proxy.open();
  const nodeConnection = async () => /id=(\d+).*cmd=strlen/.exec(await ownerOf('damaged').admin.client('LIST'))[1];
  await bystander.ask('STRLEN damaged');
  const before = await nodeConnection();
  const frame = encode('SET damaged value');
  for (let place = 0; place < frame.length; place++) {
    const client = await proxy.open();
    client.socket.end(
      Buffer.concat([encode('GET absent'), frame.subarray(0, place), Buffer.from('0'), frame.subarray(place)]),
    );
    expect((await client.read())[0]).toBe('$-1\r\n');
  }
  const client = await proxy.open();
  client.socket.write('*2\r\n$3\r\nGET\r\n$01\r\na\r\n');
  expect(await client.read()).toEqual(['-ERR Protocol error: invalid bulk length\r\n']);
  await bystander.ask('STRLEN damaged');
  expect(await nodeConnection()).toBe(before);
});

test('every command gets exactly one reply, whatever its arguments', async () => {
  const words = [
    '{junk}a',
    '{junk}b',
    'other',
    '',
    '0',
    '1',
    '-1',
    '2',
    '1e99',
    'streams',
    'get',
    '\r\n',
    'é',
    'slotwise:',
  ];
  const changesTheSession = /^(quit|reset|select|multi|watch|[ps]?(un)?subscribe)$/;
  const mayBlock = /^b([lr]|z)|^xread/;
  const names = [...list, 'constructor', '__proto__', '', 'é'].filter(
    (name) => !changesTheSession.test(name) && !mayBlock.test(name),
  );
  const argumentLists = fc.sample(fc.array(fc.constantFrom(...words), { maxLength: 5 }), {
    seed: 1,
    numRuns: 6 * names.length,
  });
  const requests = argumentLists.flatMap((args, i) => [[names[i % names.length], ...args], `PING ${i}`]);
  const replies = await (await proxy.open()).pipeline(requests);
  expect(replies.filter((_, i) => i % 2 === 1)).toEqual(argumentLists.map((_, i) => bulk(String(i))));
  expect(replies.filter((reply) => /^-ERR .*(undefined|is not a function|not iterable)/.test(reply))).toEqual([]);
});

test('values of every size keep their bytes among many clients, through a move', async () => {
  const sizes = [1, 4000, 8190, 8200, 70_000, 140_000, 2_200_000, 4_300_000];
  const clients = await Promise.all(times(4, () => proxy.open()));
  let round = 0;
  const step = async (caller) => {
    const values = sizes.map((size) => `${round++};`.padEnd(size, String.fromCharCode(97 + (round % 26))));
    const keys = values.map((_, i) => `sized:${caller}:${i}`);
    const sets = keys.map((key, i) => ['SET', key, values[i]]);
    const replies = await clients[caller].pipeline([...sets, ...keys.map((key) => ['GET', key])]);
    expect(replies.slice(keys.length).map((reply, i) => reply === bulk(values[i]))).not.toContain(false);
  };
  await during(() => moveKey(cluster, 'sized:0:6'), step, clients.length);
});
