import { createHash } from 'node:crypto';
import { setImmediate } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { beforeAll, describe, expect, test } from 'vitest';
import { ALL_SERVERS } from '../harness/newer-servers.ts';
import { during, failureOf, PATIENT, useBed } from './support.ts';

const shared = useBed();
const RUN = 'return redis.call(unpack(ARGV))';
const LIBRARY = `#!lua name=anything
  redis.register_function('run', function(_, args) redis.log(redis.LOG_DEBUG, 'é') return redis.call(unpack(args)) end)`;

describe.for(ALL_SERVERS.filter(({ missing }) => !missing))('on $name, through the proxy', (redis) => {
  let cluster, client, sha;

  beforeAll(async () => {
    cluster = await shared.bed.cluster({ nodes: 2, redis });
    client = new Redis((await cluster.proxy()).url);
    shared.bed.onStop(() => client.disconnect());
    sha = await client.script('LOAD', RUN);
    await client.function('LOAD', LIBRARY);
    await client.multi().set('{a}', 'value').sadd('{a}set', 'slotwise:map').exec();
  });

  const asScript = (words) => [
    client.eval(RUN, 1, '{a}', ...words),
    client.evalsha(sha, 1, '{a}', ...words),
    client
      .multi()
      .evalsha(sha, 1, '{a}', ...words)
      .exec()
      .then(([[error, reply]]) => (error ? Promise.reject(error) : reply)),
  ];
  const reasonsOf = (attempts) => Promise.all(attempts.map(async (each) => (await failureOf(each)).message));

  test('no script or function reaches a reserved name or another database', async () => {
    for (const [command, reason] of [
      ['GET slotwise:map', 'reserved-key'],
      ['MGET {a} slotwise:map', 'reserved-key'],
      ['COPY slotwise:map {a}copy', 'reserved-key'],
      ['SORT {a}set ALPHA GET *', 'reserved-key'],
      ['PUBLISH slotwise:slots {}', 'reserved-key'],
      ['COPY {a} {a}copy DB 1', 'another database'],
      ['copy {a} {a}copy REPLACE db\0x 1', 'another database'],
    ]) {
      const words = command.split(' ');
      const reasons = await reasonsOf([...asScript(words), client.fcall('run', 1, '{a}', ...words)]);
      for (const message of reasons) expect(message, command).toContain(reason);
    }
    const ways = [
      '_G.redis',
      'server',
      'getfenv(0).redis',
      'loadstring("return redis")()',
      'getmetatable(redis).__index',
    ];
    await reasonsOf(ways.map((way) => client.eval(`return ${way}.call('get', 'slotwise:map')`, 1, '{a}')));
    const dump = await client.functionBuffer('DUMP');
    await reasonsOf([
      client.eval("KEYS[1] = 'slotwise:map' return redis.call('get', KEYS[1])", 1, '{a}'),
      client.eval("return redis.call('get', 'slotwise:map')", 0),
      client.function('RESTORE', dump, 'REPLACE'),
    ]);
    for (const { admin } of cluster.servers) expect(await admin.info('keyspace')).not.toContain('db1');
  });

  const asFunction = (words) => [
    client.fcall('run', 1, '{a}', ...words),
    client
      .multi()
      .fcall('RUN', 1, '{a}', ...words)
      .exec()
      .then(([[error, reply]]) => (error ? Promise.reject(error) : reply)),
  ];

  test('a script or a function gets an error for a key outside its slot, and may use any inside it', async () => {
    for (const command of ['SET b 1', 'DEL {a}x b', 'ZUNIONSTORE {a}z 1 b', 'SORT {a}set BY b*'])
      for (const way of [asScript, asFunction])
        for (const message of await reasonsOf(way(command.split(' ')))) expect(message).toMatch(/^CROSSSLOT/);
    expect(await Promise.all(asFunction(['RPUSH', 'list{a}', 'x']))).toEqual([1, 2]);
    expect(await Promise.all(asScript(['INCR', 'count{a}']))).toEqual([1, 2, 3]);
    expect(await client.eval(RUN, 1, 'a', 'COPY', '{a}', '{a}db')).toBe(1);
    expect(await client.fcall('run', 1, '{a}', 'GET', '{a}db')).toBe('value');
    expect(await client.eval("return redis.pcall('get', 'b').err ~= nil and #ARGV", 1, '{a}', 'x', 'y')).toBe(2);
  });

  test('a steady stream of transactions with several functions gets through', async () => {
    const sdk = await cluster.connect(PATIENT);
    const sent = [];
    let isAnswered = false;
    for (; !isAnswered; await setImmediate()) {
      const twice = sdk.multi().fcall('run', 1, '{a}', 'INCR', '{a}n').fcall('run', 1, '{a}', 'INCR', '{a}n');
      sent.push(twice.exec().finally(() => (isAnswered = true)));
    }
    await Promise.all(sent);
    expect(await sdk.get('{a}n')).toBe(String(2 * sent.length));
  });

  test('a function that was loaded without Slotwise gets its arguments as they are, and a guard when it is loaded again', async () => {
    const library = `#!lua name=direct
      redis.register_function{function_name='count', flags={'no-writes'}, callback=function(_, args)
        return {#args, type(redis.pcall('get', 'slotwise:map'))} end}`;
    const count = () => client.fcall_ro('count', 1, '{a}', 'x');
    await client.function('LOAD', library);
    expect(await count()).toEqual([1, 'table']);
    for (const { admin } of cluster.servers) await admin.function('LOAD', 'REPLACE', library);
    expect(await count()).toEqual([1, 'string']);
    await client.function('LOAD', 'REPLACE', library);
    expect(await count()).toEqual([1, 'table']);
    await client.function('DELETE', 'direct');
    await expect(count()).rejects.toThrow('Function not found');
  });

  test("an error that a script makes up is only that script's answer", async () => {
    const body = "redis.call('incr', KEYS[1]) return redis.error_reply(ARGV[1])";
    const sdk = await cluster.connect(PATIENT);
    await sdk.function('LOAD', `#!lua name=own\nredis.register_function('fail', function(KEYS, ARGV) ${body} end)`);
    const digest = await sdk.script('LOAD', body);
    const key = `own${redis.name}`;
    await sdk.fcall('fail', 1, key, 'ERR first').catch(() => {});
    const { admin } = cluster.server(sdk.locate(key).node);
    const connectionId = async () => /^id=(\d+).* cmd=strlen/m.exec(await admin.client('LIST'))[1];
    const before = await sdk.strlen(key).then(connectionId);
    let runs = 1;
    for (const text of [
      "READONLY You can't write against a read only replica.",
      "NOPERM this user has no permissions to run the 'evalsha' command",
      'NOSCRIPT No matching script. Please use EVAL.',
      'ERR Function not found',
      ...['MASTERDOWN', 'LOADING', 'OOM', 'BUSY', 'EXECABORT', 'UNBLOCKED'].map((code) => `${code} made up`),
    ]) {
      for (const [name, code] of Object.entries({ eval: body, evalsha: digest, fcall: 'fail' })) {
        expect((await failureOf(sdk[name](code, 1, key, text))).message).toBe(text);
        expect((await sdk.multi()[name](code, 1, key, text).exec())[0][0].message).toBe(text);
        expect(await sdk.get(key), `${name} ${text}`).toBe(String((runs += 2)));
      }
    }
    expect(await sdk.strlen(key).then(connectionId)).toBe(before);
    await sdk.function('DELETE', 'own');
  });

  test('the guard shows in no digest, listing or error', async () => {
    expect([sha, await client.script('EXISTS', sha)]).toEqual([createHash('sha1').update(RUN).digest('hex'), [1]]);
    const [library] = await client.function('LIST', 'WITHCODE');
    expect([library[5].map(([, name]) => name), library.at(-1)]).toEqual([['run'], LIBRARY]);
    for (const message of await reasonsOf(asFunction(['INCR', '{a}']))) expect(message).not.toContain('slotwise');
    const { admin } = cluster.server((await cluster.locate('{a}')).node);
    for (const lua of [
      "local n = 1\n\nredis.call('incr', '{a}')",
      "#!lua\nlocal n = redis.call('get', '{a}')\nn = n + {}",
    ]) {
      const [ours, theirs] = await reasonsOf([client, admin].map((each) => each.eval(lua, 1, '{a}')));
      expect(ours).toBe(theirs);
      expect(await reasonsOf([client.evalsha(await client.script('LOAD', lua), 1, '{a}')])).toEqual([theirs]);
    }
  });
});

const KEYS =
  'a b a:1 {a}b x{a} {}a a{ 7 u:7 u:8:x v:8: u:10 {9}x {u:7} u:18446744073709551615 é:1 jé j1 j1{a} jx jobs m mz n é'.split(
    ' ',
  );
const groups = { jobs: ['j[0-9]*', 'é:?', '*[^a-w1-9{}]'], a: ['j1{*'] };

const spread = { 1: ['u:*', '*m*z', 'j?', 'n'] };

test.each([
  { type: 'crc16', groups },
  { type: 'numeric', width: 10, groups },
  { type: 'twemproxy', hash: 'md5', keyBytes: 'signed', hashTag: '::', servers: [{ name: 'n1' }, { name: 'n2' }] },
  { type: 'lexical', splits: ['b', 'n', 'é'] },
])('under the mapping $type, a script may use exactly the keys of its slot', async (keyMapping) => {
  const client = await (await shared.bed.cluster({ nodes: 2, keyMapping: { ...keyMapping, spread } })).connect(PATIENT);
  const slotOf = (key) => client.locate(key).slot;
  const lua =
    "local used = {} for _, key in ipairs(ARGV) do if not redis.pcall('get', key) then used[#used + 1] = key end end return used";
  for (const db of [0, 1]) {
    await client.select(db);
    for (const declared of KEYS)
      expect(await client.eval(lua, 1, declared, KEYS), `${declared} in ${db}`).toEqual(
        KEYS.filter((key) => slotOf(key) === slotOf(declared)),
      );
  }
});

test('patterns with many stars do not make the guard backtrack', async () => {
  const keyMapping = { type: 'crc16', groups: { stars: ['*a*a*a*a*a*a*b'] }, spread: { 0: ['*a*a*a*a*a*a*c'] } };
  const client = await (await shared.bed.cluster({ nodes: 2, keyMapping })).connect(PATIENT);
  const long = 'a'.repeat(5000);
  expect(await client.eval(RUN, 1, 'home', 'INCR', long)).toBe(1);
  for (const end of 'bc') await expect(client.eval(RUN, 1, 'home', 'INCR', long + end)).rejects.toThrow('CROSSSLOT');
});

test.each([
  ['script', (client) => client.eval(RUN, 1, 'a', 'INCR', 'b')],
  ['function', (client) => client.fcall('run', 1, 'a', 'INCR', 'b')],
])('a %s may use any key while one node has them all, and loses no write to the first split', async (_, increment) => {
  const cluster = await shared.bed.cluster({ nodes: 1, spares: 1 });
  const client = await cluster.connect(PATIENT);
  await client.function('LOAD', LIBRARY);
  let count = 0;
  const step = () =>
    increment(client).then(
      () => ++count,
      ({ code }) => code,
    );
  expect(await step()).toBe(1);
  const moves = [{ slots: String(client.locate('b').slot), to: 'n2' }];
  await during(() => cluster.migrate({ addNodes: [cluster.server('n2').node], moves }), step, 4);
  expect([await step(), await client.get('b')]).toEqual(['CROSSSLOT', String(count)]);
});
