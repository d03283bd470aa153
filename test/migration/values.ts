import { keysOn } from '../harness/keyspace.ts';

/** Database 0 spreads every key, 1 is whole, 5 spreads some keys, and 3 is somebody else's. */
export const SEVERAL = { type: 'crc16', spread: { 0: ['*'], 1: [], 5: ['big*', 'ballast:*'] } };
export const [LISTED, UNLISTED] = [[0, 1, 5], 3];

/** Runs `work` with a connection of the server's inspector to one database. */
export async function inDatabase(server, db, work) {
  const admin = server.admin.duplicate({ db });
  return Promise.resolve(work(admin)).finally(() => admin.disconnect());
}

/** A script that makes a key of every type under a prefix (ARGV[2]), each with ARGV[1] elements. */
export const BUILD = `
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

/** All that can be read of a key, as text that depends neither on its encoding nor on its server's version. */
async function describeKey(admin, key) {
  const call = (...args) => admin.callBuffer(...args);
  const hex = (items) => items.map((item) => item.toString('hex'));
  const readers = {
    string: () => call('GET', key).then((value) => value.toString('hex')),
    list: () => call('LRANGE', key, 0, -1).then(hex),
    set: async () => hex(await call('SMEMBERS', key)).sort(),
    async zset() {
      const items = (await call('ZRANGE', key, 0, -1, 'WITHSCORES')).flat();
      return items.map((item, at) =>
        at % 2 ? String(Number(String(item).replace('inf', 'Infinity'))) : item.toString('hex'),
      );
    },
    async hash() {
      const items = await call('HGETALL', key);
      const fields = items.filter((_, at) => at % 2 === 0);
      const expiries = await admin.call('HPEXPIRETIME', [key, 'FIELDS', fields.length, ...fields]).catch(() => []);
      return pairs(hex(items))
        .map((pair, at) => [...pair, expiries[at] ?? -1])
        .sort();
    },
    async stream() {
      const { groups, entries, ...rest } = without(await call('XINFO', 'STREAM', key, 'FULL', 'COUNT', 0), /^radix/);
      // Versions work out a group's lag differently, from figures that are all compared here.
      const described = groups.map((group) => without(group, /^lag$/));
      for (const group of described) {
        // A big stream's pending entries keep their delivery time only to the millisecond.
        group.pending = group.pending.map(([id, consumer, , deliveries]) => [id, consumer, deliveries]);
        group.consumers = group.consumers.map((consumer) => without(consumer, /time|^pending$/));
      }
      return [rest, described, hex(entries.flat(2))];
    },
  };
  const expiry = await admin.eval("return string.format('%.0f', redis.call('PEXPIRETIME', KEYS[1]))", 1, key);
  const text = (_, value) => (value?.type === 'Buffer' ? Buffer.from(value.data).toString('latin1') : value);
  return JSON.stringify([expiry, await readers[await admin.type(key)]()], text);
}

/** Each key of a server, in hexadecimal, with all that can be read of it. */
export async function describeAll(server) {
  const keys = await keysOn(server);
  return Object.fromEntries(
    await Promise.all(keys.map(async (key) => [key.toString('hex'), await describeKey(server.admin, key)])),
  );
}

/** As `describeAll`, for several servers and databases. A key that two servers have is described twice over. */
export async function describeDatabases(servers, databases = LISTED) {
  const described = {};
  for (const db of databases) {
    for (const server of servers) {
      for (const [name, text] of Object.entries(await inDatabase(server, db, (admin) => describeAll({ admin })))) {
        const key = Buffer.from(`${db} `).toString('hex') + name;
        described[key] = (described[key] ?? '') + text;
      }
    }
  }
  return described;
}

/** The keys that differ between two results of `describeAll`. */
export const differences = (a, b) =>
  [...new Set([...Object.keys(a), ...Object.keys(b)])]
    .filter((key) => a[key] !== b[key])
    .map((key) => `${Buffer.from(key, 'hex')}: ${a[key]?.slice(0, 600)} is not ${b[key]?.slice(0, 600)}`);

export const MOVERS = [
  { mover: 'stream', asked: 'auto' },
  { mover: 'scan', asked: 'scan' },
];
