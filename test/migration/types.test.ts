import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { keysOn } from '../harness/keyspace.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const BUILD = `
local n, tag = tonumber(ARGV[1]), ARGV[2]
for i = 1, n do
  local text = string.char(i % 256, 0, 255) .. i
  redis.call('APPEND', tag .. 'string', text .. string.rep('x', 20))
  redis.call('HSET', tag .. 'hash', text, i)
  redis.call('RPUSH', tag .. 'list', text .. string.rep('x', 20))
  redis.call('SADD', tag .. 'set', text)
  redis.call('SADD', tag .. 'integers', i)
  redis.call('ZADD', tag .. 'zset', i / 7 - 3, text)
  redis.call('PFADD', tag .. 'hyperloglog', text)
  redis.call('XADD', tag .. 'stream', i .. '-1', 'field', text, 'more', string.rep('x', 20))
  redis.call('XADD', tag .. 'plain-stream', i .. '-1', 'field', text .. string.rep('x', 20))
end
redis.call('ZADD', tag .. 'zset', 'inf', 'top', '-inf', 'bottom', '5e-324', 'tiny')
redis.pcall('HPEXPIREAT', tag .. 'hash', 4000000000123, 'FIELDS', 1, string.char(1, 0, 255) .. 1)
local stream = tag .. 'stream'
for _, group in ipairs({ 'billing', '\\255 mail', 'idle' }) do redis.call('XGROUP', 'CREATE', stream, group, 0) end
redis.call('XREADGROUP', 'GROUP', 'billing', 'a', 'COUNT', n / 4, 'STREAMS', stream, '>')
redis.call('XREADGROUP', 'GROUP', 'billing', 'b', 'COUNT', 3, 'STREAMS', stream, '>')
redis.call('XREADGROUP', 'GROUP', '\\255 mail', 'c', 'COUNT', 5, 'STREAMS', stream, '>')
redis.call('XGROUP', 'CREATECONSUMER', stream, 'idle', 'nobody')
redis.call('XACK', stream, 'billing', '1-1')
redis.call('XCLAIM', stream, 'billing', 'b', 0, '2-1', 'RETRYCOUNT', 7)
redis.call('XDEL', stream, '3-1', n .. '-1')
redis.call('XSETID', tag .. 'plain-stream', '99999999-5')`;

const pairs = (list) => Array.from({ length: list.length / 2 }, (_, i) => [String(list[2 * i]), list[2 * i + 1]]);
const without = (list, names) => Object.fromEntries(pairs(list).filter(([name]) => !names.test(name)));

/** All that can be read of a key, as text that does not depend on its encoding. */
async function describeKey(admin, key) {
  const call = (...args) => admin.callBuffer(...args);
  const hex = (items) => items.map((item) => item.toString('hex'));
  const readers = {
    string: () => call('GET', key).then((value) => value.toString('hex')),
    list: () => call('LRANGE', key, 0, -1).then(hex),
    set: async () => hex(await call('SMEMBERS', key)).sort(),
    zset: async () => hex((await call('ZRANGE', key, 0, -1, 'WITHSCORES')).flat()),
    hash: async () => [
      pairs(hex(await call('HGETALL', key))).sort(),
      await call('HPEXPIRETIME', key, 'FIELDS', 1, Buffer.from([1, 0, 255, 49])).catch(() => 'no field expiries'),
    ],
    async stream() {
      const { groups, entries, ...rest } = without(await call('XINFO', 'STREAM', key, 'FULL', 'COUNT', 0), /^radix/);
      const described = groups.map((group) => without(group, /^$/));
      for (const group of described) {
        // A big stream's pending entries keep their delivery time only to the millisecond.
        group.pending = group.pending.map(([id, consumer, , deliveries]) => [id, consumer, deliveries]);
        group.consumers = group.consumers.map((consumer) => without(consumer, /time|^pending$/));
      }
      return [rest, described, hex(entries.flat(2))];
    },
  };
  const expiry = await admin.eval("return string.format('%.0f', redis.call('PEXPIRETIME', KEYS[1]))", 1, key);
  return JSON.stringify([expiry, await readers[await admin.type(key)]()]);
}

async function describeAll(server) {
  const keys = await keysOn(server);
  return Object.fromEntries(
    await Promise.all(keys.map(async (key) => [key.toString('hex'), await describeKey(server.admin, key)])),
  );
}

test('every type moves intact with its exact expiry, whole when small and in pieces when big', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  for (const [size, tag] of [
    [12, 'small:'],
    [12, 'small-expiring:'],
    [12, 'small-distant:'],
    [12_000, 'big:'],
    [12_000, 'big-expiring:'],
  ]) {
    await source.admin.eval(BUILD, 0, size, tag);
  }
  for (const key of await source.admin.keys('*-expiring:*')) await source.admin.pexpireat(key, 4_000_000_000_777);
  await source.admin.set('round-expiry', 'value', 'PXAT', 4e12);
  for (const key of await source.admin.keys('*-distant:*')) await source.admin.pexpireat(key, '9223372036854775000');
  await source.admin.mset(
    '',
    'empty name',
    Buffer.from([0xff, 0, 0xfe, 10]),
    Buffer.from([0, 0x80]),
    'k'.repeat(70_000),
    '',
  );
  await source.admin.xgroup('CREATE', 'empty-stream', 'group', '$', 'MKSTREAM');
  const library = (answer) =>
    `#!lua name=library_code\nredis.register_function('answer', function() return ${answer} end)`;
  await source.admin.function('LOAD', library(42));
  // A node that was in the cluster before still has the libraries of that time.
  await target.admin.function('LOAD', library(41));
  await source.admin.multi().select(3).set('elsewhere', 'stays').select(0).exec();
  const before = await describeAll(source);

  const { report } = await cluster.migrate({ addNodes: [target.node], removeNodes: ['n1'] }, { verify: 'full' });

  const after = await describeAll(target);
  expect(Object.keys(after).sort()).toEqual(Object.keys(before).sort());
  for (const key in before) expect(after[key] === before[key], Buffer.from(key, 'hex').toString()).toBe(true);
  expect(await target.admin.info('commandstats')).toMatch(/cmdstat_zadd/);
  expect(await target.admin.fcall('answer', 0)).toBe(42);
  expect(await keysOn(source)).toEqual([]);
  expect((await source.admin.multi().select(3).get('elsewhere').select(0).exec())[1][1]).toBe('stays');
  expect(report.actual.keys).toBe(Object.keys(before).length);
  expect(report.verified.keysStored).toBe(report.verified.keysRead);
  expect(report.verified.valuesCompared).toBeGreaterThanOrEqual(report.actual.keys);
});

test('a big stream moves with entries of more fields than a script can pass to a command', async () => {
  const cluster = await bed.cluster({ nodes: 1, spares: 1 });
  const [source, target] = cluster.servers;
  for (const [index, count] of [3, 30_000, 4001, 2, 5000].entries()) {
    const fields = Array.from({ length: 2 * count }, (_, at) => `${index}:${at}:${'x'.repeat(10)}`);
    await source.admin.call('XADD', ['wide', `${index + 1}-0`, ...fields]);
  }
  const before = await describeAll(source);
  await cluster.migrate({ addNodes: [target.node], removeNodes: ['n1'] });
  expect(await describeAll(target)).toEqual(before);
});
