import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { Command, Redis } from 'ioredis';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { blockedOn, failureOf, moveEverySlot, PATIENT, times, useBed } from './support.ts';

const shared = useBed();
const SCRIPTS = { twice: { lua: "return redis.call('incrby', KEYS[1], 2)", numberOfKeys: 1 } };
let cluster, redis;

beforeAll(async () => {
  cluster = await shared.bed.cluster({ nodes: 2 });
  redis = await cluster.connect(PATIENT);
});

test('it is an instance of Redis, whose members that need no socket work as they are', async () => {
  expect(redis).toBeInstanceOf(Redis);
  expect([redis.status, redis.mode, redis.isCluster, redis.autoPipelineQueueSize]).toEqual([
    'ready',
    'normal',
    false,
    0,
  ]);
  expect(redis.getBuiltinCommands().filter((name) => typeof redis[`${name}Buffer`] !== 'function')).toEqual([]);
  expect(await redis.createBuiltinCommand('echo').buffer.call(redis, 'hello')).toEqual(Buffer.from('hello'));
  expect((await failureOf(redis.monitor())).code).toBe('unsupported-command');
  const client = redis.duplicate();
  client.end();
  expect(client.status).toBe('end');
});

test('sendCommand takes the keys of a Command as they are, and leaves the reply to it', async () => {
  const client = await cluster.connect({ ...PATIENT, keyPrefix: 'app:' });
  await client.hset('hash', { field: 'é' });
  const send = (key, options) => client.sendCommand(new Command('hgetall', [key], options));
  expect(await send('hash', { keyPrefix: 'app:', replyEncoding: 'utf8' })).toEqual({ field: 'é' });
  expect(await send('app:hash')).toEqual({ field: Buffer.from('é') });
  expect((await failureOf(send('slotwise:map'))).code).toBe('reserved-key');
});

test('anything but a function in the place of a callback is ignored', async () => {
  const client = redis.duplicate();
  await client.connect(true);
  expect(await client.multi().echo('a').exec(true)).toEqual([[null, 'a']]);
  expect(await client.pipeline().multi().echo('a').exec(true).exec(true)).toHaveLength(3);
  expect(await client.quit(true)).toBe('OK');
});

test('an ioredis client that a library makes from its options reaches the cluster', async () => {
  const client = await cluster.connect({ ...PATIENT, keyPrefix: 'made:', scripts: SCRIPTS });
  expect(client.options.Connector).toBeTypeOf('function');
  const made = new Redis(client.options);
  expect([await made.twice('key'), await redis.get('made:key')]).toEqual([2, '2']);
  await made.quit();
});

describe('duplicate', () => {
  test("takes ioredis's options, the client's own included", async () => {
    const options = { connectionName: 'copy', keyPrefix: 'copy:', maxRetriesPerRequest: 0, lazyConnect: true };
    const client = redis.duplicate({ ...redis.options, ...options, scripts: SCRIPTS });
    expect([await client.twice('count'), await redis.get('copy:count')]).toEqual([2, '2']);
    expect([client.options.connectionName, await client.client('GETNAME')]).toEqual(['copy', 'copy']);
    await client.quit();
  });

  test.each([{ db: -1 }, { password: 'other' }, { replyMapping: 'resp3' }])('refuses %o', (options) => {
    expect(() => redis.duplicate(options)).toThrow(Object.keys(options)[0]);
  });
});

describe('a closed client', () => {
  test.each(['disconnect', 'quit'])('connects again after %s and a move, with all that it had', async (close) => {
    const client = await cluster.connect({ ...PATIENT, scripts: SCRIPTS });
    const counter = client.splitCounter(close);
    await Promise.all([client.subscribe('news'), client.ssubscribe('shard')]);
    await Promise.all([once(client, 'end'), client[close]()]);
    await expect(client.get('key')).rejects.toThrow('Connection is closed.');
    await moveEverySlot(cluster);
    await Promise.all([once(client, 'ready'), client.connect()]);
    await counter.incr();
    expect([client.status, client.mode, await counter.get()]).toEqual(['ready', 'subscriber', 1]);
    expect(await client.pipeline().twice(close).exec()).toEqual([[null, 2]]);
    const heard = Promise.all([once(client, 'message'), once(client, 'smessage')]);
    expect([await redis.publish('news', 'a'), await redis.spublish('shard', 'b')]).toEqual([1, 1]);
    expect((await heard).flat()).toEqual(['news', 'a', 'shard', 'b']);
    await client.quit();
  });

  test('ends a blocked call with the words of ioredis, and disconnect(true) opens it again', async () => {
    const client = await cluster.connect(PATIENT);
    const popped = failureOf(client.blpop('never', 0));
    await expect.poll(() => blockedOn(cluster.server(client.locate('never').node))).toBe(1);
    client.disconnect(true);
    expect(await popped).toMatchObject({ code: 'outcome-unknown', message: 'Connection is closed.' });
    expect(await client.ping()).toBe('PONG');
  });
});

test('CLIENT LIST shows each client of the cluster once, by the name that it set, also after a move', async () => {
  const client = await cluster.connect(PATIENT);
  await client.client('SETNAME', 'renamed');
  await Promise.all([client.subscribe('news'), ...times(3, (i) => client.blpop(`empty${i}`, 0.01))]);
  const names = async () => (await redis.client('LIST')).match(/name=\S*renamed/g);
  expect(await names()).toEqual(['name=renamed']);
  await moveEverySlot(cluster);
  await expect.poll(names).toEqual(['name=renamed']);
  expect(await redis.client('LIST')).not.toMatch(/user=(?!slotwise-\w+-data-)/);
  await expect(client.client('SETNAME', 'two words')).rejects.toThrow(/no spaces/);
});

test('a shard channel gets the key prefix, as in ioredis, and is counted apart from the others', async () => {
  const client = await cluster.connect({ ...PATIENT, keyPrefix: 'app:' });
  expect([await client.subscribe('plain'), await client.ssubscribe('a', 'b')]).toEqual([1, 2]);
  const [heard] = await Promise.all([once(client, 'smessageBuffer'), client.spublish('a', Buffer.from([255]))]);
  expect(heard).toEqual([Buffer.from('app:a'), Buffer.from([255])]);
  expect(await redis.pubsub('SHARDNUMSUB', 'app:a')).toEqual(['app:a', 1]);
  expect([await client.sunsubscribe(), await client.spublish('a', '')]).toEqual([0, 0]);
});

test('an object or a Map is spread, and a hash is an object, in early calls as in later ones', async () => {
  const hash = JSON.parse('{"__proto__":"a","constructor":"b"}');
  for (let round = 0; round < 3; round++) {
    const writes = (i) => [redis.hset(`spread${i}`, hash), redis.mset(new Map([[`plain${i}`, round + 0.5]]))];
    await Promise.all(times(60, writes).flat());
    const replies = await Promise.all(times(60, (i) => redis.hgetall(`spread${i}`)));
    expect(new Set(replies.map((reply) => JSON.stringify(reply)))).toEqual(new Set([JSON.stringify(hash)]));
    expect(await redis.get('plain0')).toBe(`${round}.5`);
  }
});

test('a transformer that was set before the SDK was loaded applies too', async () => {
  const program = `
    import { Command } from 'ioredis';
    Command.setArgumentTransformer('echo', ([text]) => [text === 'last' ? 'seven' : text]);
    Command.setReplyTransformer('hgetall', (flat) => flat.length);
    const redis = await (await import('@slotwise/client')).connect(${JSON.stringify(await cluster.access())});
    for (let i = 0; i < 200; i++) await Promise.all([redis.echo(String(i)), redis.hgetall('none')]);
    console.log(JSON.stringify([await redis.echo('last'), await redis.hgetall('none')]));
    await redis.quit();`;
  const { stdout } = await promisify(execFile)(process.execPath, ['--input-type=module', '-e', program]);
  expect(JSON.parse(stdout)).toEqual(['seven', 0]);
});

test("ioredis's argument and reply transformers apply to calls, pipelines and transactions", async () => {
  const { hgetall } = Command._transformer.reply;
  onTestFinished(() => {
    Command.setArgumentTransformer('append', undefined);
    for (const name of ['hgetall', 'mget', 'strlen']) Command.setReplyTransformer(name, { hgetall }[name]);
  });
  // A command that is in use takes a new transformer too.
  await Promise.all(times(200, () => redis.hgetall('t3')));
  Command.setArgumentTransformer('append', ([key, text]) => [key, text.toUpperCase()]);
  Command.setReplyTransformer('hgetall', (flat) => flat.join('='));
  Command.setReplyTransformer('mget', (values) => values.join('+'));
  Command.setReplyTransformer('strlen', () => JSON.parse('{'));
  await Promise.all([
    redis.append('t1', 'a'),
    redis.pipeline().append('t2', 'b').exec(),
    redis.hset('t3', { f: [1, 2] }),
  ]);
  expect([await redis.mget('t1', 't2'), await redis.hgetall('t3')]).toEqual(['A+B', 'f=1,2']);
  for (const batch of [redis.pipeline(), redis.multi()])
    expect(await batch.hgetall('t3').strlen('{t3}').exec()).toEqual([[null, 'f=1,2'], [expect.any(SyntaxError)]]);
  await expect(redis.strlen('t1')).rejects.toThrow(SyntaxError);
  await expect(redis.append('t1', 1)).rejects.toThrow(TypeError);
});
