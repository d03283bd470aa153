import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { Redis } from 'ioredis';
import { createClient } from 'redis';
import { expect, test } from 'vitest';
import { providePython, provideRedisCli, provideRuby } from '../harness/client-programs.ts';
import { until } from '../harness/until.ts';
import { times, useBed } from '../sdk/support.ts';
import { startProxy } from './support.ts';

// Each client repeats a round on keys of its own until the key `stop` exists, checks each reply, and gives its rounds.
// A round adds one to each of 20 counters in a pipeline, reads them with one MGET, and then adds one to its `rounds`.
const COUNTERS = 20;

const PYTHON = `
import os, redis
r = redis.Redis.from_url(os.environ['URL'], client_name='python', health_check_interval=1)
keys = ['python:%d' % i for i in range(${COUNTERS})]
script = r.register_script("return redis.call('RPUSH', KEYS[1], ARGV[1])")
news = r.pubsub()
news.subscribe('python:news')
assert news.get_message(timeout=60)['type'] == 'subscribe'
def add_round(pipe):
    before = int(pipe.get('python:rounds') or 0)
    pipe.multi()
    pipe.set('python:rounds', before + 1)
n = 0
while not r.exists('stop'):
    n += 1
    pipe = r.pipeline(transaction=False)
    for key in keys: pipe.incr(key)
    assert pipe.execute() == [n] * len(keys)
    assert r.mget(keys) == [b'%d' % n] * len(keys)
    with r.lock('python:lock', timeout=60):
        script(keys=['python:queue'], args=[b'\\xff%d' % n])
        assert r.blpop('python:queue', 60)[1] == b'\\xff%d' % n
    r.publish('python:news', n)
    assert next(news.listen())['data'] == b'%d' % n
    r.transaction(add_round, 'python:rounds')
assert set(r.scan_iter('python:[0-9]*')) == {key.encode() for key in keys}
print(n)`;

const RUBY = `
require 'redis'
r = Redis.new(url: ENV['URL'], id: 'ruby', timeout: 100, reconnect_attempts: 0)
keys = (0...${COUNTERS}).map { |i| "ruby:#{i}" }
n = 0
until r.exists?('stop')
  n += 1
  raise 'pipeline' unless r.pipelined { |p| keys.each { |key| p.incr(key) } } == [n] * keys.size
  raise 'mget' unless r.mget(*keys) == [n.to_s] * keys.size
  raise 'multi' unless r.multi { |m| m.incr('ruby:rounds'); m.hset('{ruby:rounds}h', 'n', n) }.first == n
end
raise 'scan' unless r.scan_each(match: 'ruby:[0-9]*').to_a.uniq.sort == keys.sort
puts n`;

const shared = useBed();
const keysOf = (name) => times(COUNTERS, (i) => `${name}:${i}`);

async function program(command, args, { env, input } = {}) {
  const child = spawn(command, args, { env: { ...process.env, ...env } });
  shared.bed.onStop(() => child.kill());
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  child.stdin.end(input);
  const [code] = await once(child, 'close');
  if (code !== 0) throw new Error(`${command} failed: ${output}`);
  return output;
}

async function rounds(isStopped, round) {
  let count = 0;
  while (!(await isStopped())) await round(++count);
  return count;
}

function redisCli({ port, token }, name, ...flags) {
  const cli = (input) =>
    program(provideRedisCli(), ['-h', '127.0.0.1', '-p', port, ...flags], { env: { REDISCLI_AUTH: token }, input });
  const input = `${keysOf(name)
    .map((key) => `INCR ${key}\n`)
    .join('')}MGET ${keysOf(name).join(' ')}\nINCR ${name}:rounds\n`;
  const round = async (n) => expect(await cli(input)).toBe(`${n}\n`.repeat(2 * COUNTERS + 1));
  return rounds(async () => (await cli('EXISTS stop\n')) === '1\n', round);
}

async function nodeRedis({ url }, name, RESP) {
  const client = await createClient({ url, RESP, name, commandOptions: { timeout: 100_000 } }).connect();
  const round = async (n) => {
    expect(await Promise.all(keysOf(name).map((key) => client.incr(key)))).toEqual(times(COUNTERS, () => n));
    expect(await client.mGet(keysOf(name))).toEqual(times(COUNTERS, () => String(n)));
    expect(await client.multi().incr(`${name}:rounds`).exec()).toEqual([n]);
  };
  return rounds(() => client.exists('stop'), round).finally(() => client.destroy());
}

function ioredis({ url }, name, protocol) {
  const client = new Redis(url, { protocol, connectionName: name });
  const round = async (n) => {
    expect(await client.pipeline(keysOf(name).map((key) => ['incr', key])).exec()).toEqual(
      times(COUNTERS, () => [null, n]),
    );
    expect(await client.mget(keysOf(name))).toEqual(times(COUNTERS, () => String(n)));
    expect(await client.multi().incr(`${name}:rounds`).exec()).toEqual([[null, n]]);
  };
  return rounds(() => client.exists('stop'), round).finally(() => client.disconnect());
}

const CLIENTS = {
  python: ({ url }) => program(providePython(), ['-c', PYTHON], { env: { URL: url } }),
  ruby: ({ url }) => program(provideRuby(), ['-e', RUBY], { env: { URL: url } }),
  cli2: (proxy) => redisCli(proxy, 'cli2'),
  cli3: (proxy) => redisCli(proxy, 'cli3', '-3'),
  nodeRedis2: (proxy) => nodeRedis(proxy, 'nodeRedis2', 2),
  nodeRedis3: (proxy) => nodeRedis(proxy, 'nodeRedis3', 3),
  ioredis2: (proxy) => ioredis(proxy, 'ioredis2', 2),
  ioredis3: (proxy) => ioredis(proxy, 'ioredis3', 3),
};

test('redis-cli, redis-py, redis-rb, node-redis and ioredis work on while every key moves', async () => {
  const cluster = await shared.bed.cluster({ nodes: 2, spares: 2 });
  const [proxy, sdk] = await Promise.all([startProxy(cluster), cluster.connect()]);
  const names = Object.keys(CLIENTS);
  const progress = async () => (await sdk.mget(names.map((name) => `${name}:rounds`))).map(Number);
  const untilEachWorks = async () => {
    const before = await progress();
    await until('a round of each client', async () => (await progress()).every((count, i) => count > before[i]));
  };
  const change = async () => {
    await untilEachWorks();
    await cluster.migrate({ addNodes: ['n3', 'n4'].map((id) => cluster.server(id).node), removeNodes: ['n1', 'n2'] });
    await untilEachWorks();
    await sdk.set('stop', 1);
  };
  const [, ...counts] = await Promise.all([change(), ...names.map((name) => CLIENTS[name](proxy))]);
  expect(await progress()).toEqual(counts.map(Number));

  const cli = (flags, input) =>
    program(provideRedisCli(), ['-h', '127.0.0.1', '-p', proxy.port, ...flags], {
      env: { REDISCLI_AUTH: proxy.token },
      input,
    });
  expect(await cli(['--pipe'], times(500, (i) => `SET piped${i} 1\r\n`).join(''))).toContain('errors: 0, replies: 500');
  expect((await cli(['--scan', '--pattern', 'piped*'])).trim().split('\n')).toHaveLength(500);
});
