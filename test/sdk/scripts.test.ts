import { createHash } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { ALL_SERVERS, REDIS_8, VALKEY_9 } from '../harness/newer-servers.ts';
import { callsOf, during, failureOf, keyOn, PATIENT, times, useBed } from './support.ts';

const shared = useBed();
// Quotes, brackets, backslashes and bytes outside ASCII must all come back as they were.
const LUA = `-- ]] ]=] "é" \\ \r\nreturn redis.call('incr', KEYS[1]) + #'\\n1'  - 2`;

describe('a script that another client loaded, once every node that had it has left', () => {
  let cluster, sha;

  beforeAll(async () => {
    cluster = await shared.bed.cluster({ nodes: 1, spares: 2 });
    const deployer = await cluster.connect(PATIENT);
    sha = await deployer.script('LOAD', LUA);
    await deployer.quit();
    await cluster.migrate({ addNodes: ['n2', 'n3'].map((id) => cluster.server(id).node) });
    await cluster.migrate({ removeNodes: ['n1'] });
  });

  test('runs in a transaction', async () => {
    const client = await cluster.connect({ ...PATIENT, keyPrefix: 'app:' });
    const replies = [client.set('t', 1), client.multi().evalsha(sha, 1, 't').get('t').exec(), client.incr('t')];
    expect((await Promise.all(replies)).flat(2)).toEqual(['OK', null, 2, null, '2', 3]);
  });

  test("runs on each key's owner, in its turn, after one look-up", async () => {
    const client = await cluster.connect(PATIENT);
    const { admin } = cluster.server('n2');
    await admin.config('RESETSTAT');
    const replies = times(100, (i) => [client.incr(`k${i}`), client.evalsha(sha, 1, `k${i}`), client.incr(`k${i}`)]);
    expect(await Promise.all(replies.flat())).toEqual(times(100, () => [1, 2, 3]).flat());
    expect(await callsOf({ admin }, 'fcall_ro')).toBe(1);
  });

  test('stays out of FUNCTION LIST, and is gone after SCRIPT FLUSH', async () => {
    const [flusher, client] = [await cluster.connect(PATIENT), await cluster.connect(PATIENT)];
    expect(await flusher.function('LIST')).toEqual([]);
    await flusher.script('FLUSH');
    expect(await cluster.server('n3').admin.function('LIST')).toEqual([]);
    expect((await failureOf(client.evalsha(sha, 1, 'flushed'))).code).toBe('NOSCRIPT');
  });
});

describe('on two nodes', () => {
  const guarded = (reply) => `redis.call('get', KEYS[1] .. '') return '${reply}'`;
  const shaOf = (lua) => createHash('sha1').update(lua).digest('hex');
  let cluster, loader, runner;

  beforeAll(async () => {
    cluster = await shared.bed.cluster({ nodes: 2 });
    [loader, runner] = [await cluster.connect(PATIENT), await cluster.connect(PATIENT)];
  });

  test.each([
    ['EVALSHA', (sha) => runner.evalsha(sha, 1, 'k').catch(({ code }) => code), 'NOSCRIPT', 'EVALSHA'],
    ['MULTI', async (sha) => (await runner.multi().evalsha(sha, 1, 'k').exec())[0][1], undefined, 'MULTI'],
    ['EXISTS', (sha) => runner.script('EXISTS', sha), [0], [1]],
  ])('a script that %s has missed is found once another client has loaded it', async (way, use, before, after) => {
    expect(await use(shaOf(guarded(way)))).toEqual(before);
    expect(await use(await loader.script('LOAD', guarded(way)))).toEqual(after);
  });

  test('a node keeps the copies of the 128 scripts that were loaded last', async () => {
    const load = (i) => loader.script('LOAD', guarded(i));
    const shas = await Promise.all(times(100, load));
    await load(0);
    shas.push(...(await Promise.all(times(100, (i) => load(100 + i)))));
    for (const { admin } of cluster.servers) expect(await admin.function('LIST')).toHaveLength(128);
    const replies = [0, 73, 74, 199].map((i) => runner.evalsha(shas[i], 1, 'k'));
    expect(await Promise.all(replies)).toEqual(['0', '73', '74', '199']);
    expect((await failureOf(runner.evalsha(shas[72], 1, 'k'))).code).toBe('NOSCRIPT');
  });
});

test('SCRIPT LOAD works while a node is down', async () => {
  const cluster = await shared.bed.cluster({ nodes: 2 });
  await cluster.server('n1').kill();
  const [loader, runner] = [await cluster.connect(PATIENT), await cluster.connect(PATIENT)];
  expect(await runner.evalsha(await loader.script('LOAD', LUA), 1, keyOn(runner, 'n2'))).toBe(1);
  await expect(loader.script('LOAD', 'return(')).rejects.toThrow(/compiling/);
});

test.for([REDIS_8, VALKEY_9])('$name evicts scripts of EVAL, yet a script keeps its turn', async (redis, { skip }) => {
  skip(redis.missing);
  const client = await (await shared.bed.cluster({ nodes: 1, redis })).connect(PATIENT);
  const lua = "return redis.call('rpush', KEYS[1], ARGV[1])";
  await client.eval(lua, 1, 'list', 'a');
  client.defineCommand('append1', { lua, numberOfKeys: 1 });
  await client.append1('list', 'b');
  await Promise.all(times(600, (i) => client.eval(`return ${i}`, 1, 'list')));
  await Promise.all([client.append1('list', 'c'), client.rpush('list', 'd')]);
  expect(await client.lrange('list', 0, -1)).toEqual([...'abcd']);
});

describe.for(ALL_SERVERS.filter(({ missing }) => !missing))('on $name, a script that declares no key', (redis) => {
  const WRITE = "return redis.call('incr', 'undeclared')";
  const LIBRARY = `#!lua name=keyless
    redis.register_function('write', function() ${WRITE} end)
    redis.register_function('pure', function(_, args) return args[1] end)`;
  let cluster, client;

  beforeAll(async () => {
    cluster = await shared.bed.cluster({ nodes: 1, spares: 1, redis });
    client = await cluster.connect(PATIENT);
    await client.function('LOAD', LIBRARY);
    client.defineCommand('write', { lua: WRITE, numberOfKeys: 0 });
  });

  test('may touch keys, in its turn, while one node has them all, and gets an error from the split on', async () => {
    let count = 0;
    const step = async () => {
      const calls = [client.incr('undeclared'), client.eval(WRITE, 0), client.get('undeclared')];
      const [, script, { value }] = await Promise.allSettled(calls);
      count += script.status === 'fulfilled' ? 2 : 1;
      expect(value).toBe(String(count));
      return script.status;
    };
    expect(await step()).toBe('fulfilled');
    const { slot } = client.locate('undeclared');
    const change = { addNodes: [cluster.server('n2').node], moves: [{ slots: String(slot), to: 'n2' }] };
    await during(() => cluster.migrate(change), step);
    expect(await step()).toBe('rejected');
  });

  test('cannot read, write or list keys on several nodes, however it is sent', async () => {
    const before = await client.get('undeclared');
    for (const attempt of [
      client.eval(WRITE, 0),
      client.write(),
      client.fcall('write', 0),
      client.eval_ro("return redis.call('get', 'undeclared')", 0),
      client.eval("return redis.call('keys', '*')", 0),
      client.eval("return redis.call('dbsize')", 0),
    ].map(failureOf)) {
      expect(await attempt).toMatchObject({ code: 'unsupported-command', message: expect.stringMatching(/KEYS/) });
    }
    expect((await client.multi().write().exec())[0][0]).toBeInstanceOf(Error);
    expect([await client.get('undeclared'), await cluster.server('n1').admin.get('undeclared')]).toEqual([
      before,
      null,
    ]);
  });

  test('still runs if it touches no key', async () => {
    const replies = [
      client.eval("return #redis.call('time') + redis.call('publish', 'news', 'x')", 0),
      client.evalsha(await client.script('LOAD', 'return ARGV[1]'), 0, 'loaded'),
      client.fcall('pure', 0, 'called'),
      client.multi().eval('return 1', 0).ping().exec(),
    ];
    expect((await Promise.all(replies)).flat(2)).toEqual([2, 'loaded', 'called', null, 1, null, 'PONG']);
  });
});

test("after a node's scripts are flushed, a script runs in its turn or not at all", async () => {
  const cluster = await shared.bed.cluster({ nodes: 1 });
  const client = await cluster.connect(PATIENT);
  const flush = () => cluster.server('n1').admin.script('FLUSH');
  client.defineCommand('add', { lua: "return redis.call('rpush', KEYS[1], ARGV[1])", numberOfKeys: 1 });
  await client.add('list', 'a');
  await flush();
  expect(await Promise.all([client.add('list', 'b'), client.incr('other'), client.add('list', 'c')])).toEqual([
    2, 1, 3,
  ]);
  await client.add('list', 'd');
  await flush();
  const [overtaken] = await Promise.all([failureOf(client.add('list', 'late')), client.rpush('list', 'e')]);
  expect(overtaken.code).toBe('NOSCRIPT');
  await Promise.all([client.add('list', 'f'), client.rpush('list', 'g')]);
  expect(await client.lrange('list', 0, -1)).toEqual([...'abcdefg']);
});
