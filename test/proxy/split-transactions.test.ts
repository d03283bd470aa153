import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { connector } from '@slotwise/client';
import { Redis } from 'ioredis';
import { createClient } from 'redis';
import { beforeAll, expect, test } from 'vitest';
import { providePython } from '../harness/client-programs.ts';
import { during, failureOf, keyOn, moveEverySlot, PATIENT, times, useBed } from '../sdk/support.ts';
import { RawClient } from './raw-client.ts';
import { startProxy } from './support.ts';

// The commands of `set_many` in Django's own Redis cache, and then in django-redis.
const SET_MANY = `
import os, redis
r = redis.Redis.from_url(os.environ['URL'])
data = {':1:page%d' % i: b'\\x80%d' % i for i in range(50)}
pipe = r.pipeline()
pipe.mset(data)
for key in data: pipe.expire(key, 300)
assert pipe.execute() == [True] * 51
assert r.mget(data) == list(data.values()) and all(r.ttl(key) > 0 for key in data)
for key in data: pipe.set(key, 'again', px=300000)
assert pipe.execute() == [True] * 50
print(r.delete(*data))`;

const shared = useBed();
let cluster, proxy, lone, sdk;

beforeAll(async () => {
  [cluster, lone] = await Promise.all([
    shared.bed.cluster({ nodes: 2 }),
    shared.bed.server('lone', { password: 'pw' }),
  ]);
  proxy = await startProxy(cluster, { args: ['--split-transactions'] });
  sdk = await cluster.connect({ ...PATIENT, splitTransactions: true });
});

const onEachNode = (stem) => ['n1', 'n2'].map((node) => keyOn(sdk, node, stem));

test.each([2, 3])('in RESP%i the replies have the bytes of one Redis', async (protocol) => {
  const [a, b] = onEachNode('key');
  const requests = [
    ...['MULTI', 'PING', `MSET ${a} 1 ${b} 2 c 3`, `INCR ${b}`, `LPOP ${a}`, `MGET ${b} none ${a}`, 'ECHO hi'],
    ...[`HSET {${b}}h f 1`, `HGETALL {${b}}h`, `RENAME ${a} {${a}}2`, `EXISTS ${a} ${b} ${b}`],
    ['EVAL', "return redis.call('get', '{' .. KEYS[1] .. '}2')", '1', a],
    ...[`DEL {${a}}2 ${b} c {${b}}h`, 'EXEC'],
  ];
  const run = async (port, password) => {
    const client = await RawClient.open(shared.bed, port, password);
    await client.ask(`HELLO ${protocol}`);
    return client.pipeline(requests);
  };
  expect(await run(proxy.port, proxy.token)).toEqual(await run(lone.port, 'pw'));
});

test("redis-py runs Django's set_many", async () => {
  const { stdout } = await promisify(execFile)(providePython(), ['-c', SET_MANY], { env: { URL: proxy.url } });
  expect(stdout).toBe('50\n');
});

test('each node gets one transaction', async () => {
  const count = "return string.match(redis.call('info', 'commandstats'), 'cmdstat_multi:calls=(%d+)')";
  const keys = times(20, (i) => onEachNode(`one${i}`)[i % 2]);
  const replies = (await sdk.multi(keys.map((key) => ['eval', count, 1, key])).exec()).map(([, reply]) =>
    Number(reply),
  );
  expect(replies).toEqual(keys.map((_, i) => replies[i % 2]));
  expect(Math.min(...replies)).toBeGreaterThan(0);
});

test('what could not be right is still refused, with nothing applied', async () => {
  const [a, b] = onEachNode('refused');
  const plain = await cluster.connect(PATIENT);
  for (const [transaction, reason] of [
    [() => plain.multi().set(a, 1).set(b, 1).exec(), /^CROSSSLOT.*splitTransactions/],
    [() => sdk.withWatch(a, (tx) => tx.multi().set(a, 1).set(b, 1).exec()), /^CROSSSLOT.*the watched transaction/],
    [() => sdk.multi().set(a, 1).rename(a, b).exec(), /^CROSSSLOT.*RENAME/],
    [() => sdk.multi().set(a, 1).set(b, 1).eval('return 1', 0).exec(), /declares no key/],
  ])
    await expect(transaction()).rejects.toThrow(reason);
  expect(await sdk.exists(a, b)).toBe(0);
});

test('a part that a node refuses leaves the outcome unknown', async () => {
  const [a, b] = onEachNode('half');
  const error = await failureOf(sdk.multi().set(a, 1).call('set', b).exec());
  expect([error.code, error.message]).toEqual(['outcome-unknown', expect.stringContaining('wrong number')]);
});

test('EXEC answers EXECABORT only if no part has run', async () => {
  const [a, b] = onEachNode('aborted');
  const error = await failureOf(sdk.multi().set(a, 1).call('set', a).call('set', b).exec());
  expect([error.code, error.message]).toEqual(['EXECABORT', expect.stringContaining('wrong number')]);
  const client = await proxy.open();
  const exec = async (...requests) => (await client.pipeline(['MULTI', ...requests, 'EXEC'])).at(-1);
  expect(await exec(`MSET ${a} 1 ${b} 1`, `SET ${a}`, `SET ${b}`)).toMatch(/^-EXECABORT .*wrong number/);
  expect(await sdk.exists(a, b)).toBe(0);
  expect(await exec(`SET ${a} 1`, `SET ${b}`)).toMatch(/^-ERR outcome-unknown.*wrong number/);
  expect(await sdk.mget(a, b)).toEqual(['1', null]);
});

test('through a move, each command runs once and in its order', async () => {
  const inProcess = new Redis({
    Connector: connector({ ...(await cluster.access()), ...PATIENT, splitTransactions: true }),
  });
  const nodeRedis = await createClient({ url: proxy.url }).connect();
  shared.bed.onStop(() => (inProcess.disconnect(), nodeRedis.destroy()));
  const withIoredis = (client) => async (commands) =>
    (await client.multi(commands).exec()).map(([error, reply]) => error ?? reply);
  const withNodeRedis = (commands) =>
    commands.reduce((multi, words) => multi.addCommand(words.flat()), nodeRedis.multi()).exec();
  const doors = [withIoredis(sdk), withIoredis(inProcess), withNodeRedis];
  const rounds = doors.map(() => 0);
  const round = async (door) => {
    const keys = times(8, (i) => `door${door}:${i}`);
    const count = ++rounds[door];
    const replies = await doors[door]([...keys.map((key) => ['incr', key]), ['mget', keys]]);
    expect(replies).toEqual([...keys.map(() => count), keys.map(() => String(count))]);
  };
  await during(
    () => moveEverySlot(cluster),
    (door) => Promise.all([round(door), round(door)]),
    doors.length,
  );
});

test('with a node down, the others take their parts, and the outcome is unknown', async () => {
  const [a, b] = onEachNode('down');
  const hasty = await cluster.connect({ commandTimeout: 1000, splitTransactions: true });
  await cluster.server('n2').kill();
  await expect.poll(() => hasty.stats().nodes.find(({ id }) => id === 'n2').isUp).toBe(false);
  const calls = [hasty.multi().incr(a).incr(b).exec(), hasty.multi().get(a).get(b).exec()].map(failureOf);
  expect((await Promise.all(calls)).map(({ code }) => code)).toEqual(['outcome-unknown', 'timeout']);
  await expect.poll(() => sdk.get(a)).toBe('1');
});
