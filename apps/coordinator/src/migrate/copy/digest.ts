import type { Connection } from '../../nodes/connection.ts';
import { packKeys } from '../../nodes/key-list.ts';
import { BIG_KEY_BYTES } from './batch.ts';

// Two servers may encode, order and print one value differently, so this hashes elements and not DUMP's bytes, sums
// where order has no meaning, and prints scores itself. It stops after a bounded amount of work.
const DIGEST = `#!lua flags=no-writes
local LENGTH = { string = 'STRLEN', list = 'LLEN', set = 'SCARD', zset = 'ZCARD', hash = 'HLEN', stream = 'XLEN' }
local function sum(items, width)
  local total = 0
  for i = 1, #items, width do
    local hash = redis.sha1hex(#items[i] .. ' ' .. table.concat(items, '', i, i + width - 1))
    total = (total + tonumber(string.sub(hash, 1, 8), 16)) % 2 ^ 48
  end
  return string.format('%.0f', total)
end
local function content(key, kind)
  if kind == 'string' then return redis.call('GET', key) end
  if kind == 'list' then return cmsgpack.pack(redis.call('LRANGE', key, 0, -1)) end
  if kind == 'stream' then return cmsgpack.pack(redis.call('XRANGE', key, '-', '+')) end
  if kind == 'set' then return sum(redis.call('SMEMBERS', key), 1) end
  if kind == 'hash' then return sum(redis.call('HGETALL', key), 2) end
  local items = redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
  for i = 2, #items, 2 do items[i] = tonumber(items[i]) + 0 end
  return cmsgpack.pack(items)
end
local digests, work = {}, 0
for i, key in ipairs(cmsgpack.unpack(ARGV[1])) do
  local kind, length, hash = redis.call('TYPE', key).ok, 0, ''
  if LENGTH[kind] then
    local bytes = redis.call('MEMORY', 'USAGE', key)
    length = redis.call(LENGTH[kind], key)
    if bytes <= ${BIG_KEY_BYTES} then hash, work = redis.sha1hex(content(key, kind)), work + bytes end
  end
  digests[i] = { kind, length, hash, string.format('%.0f', redis.call('PEXPIRETIME', key)) }
  if work > 65536 then break end
end
return digests`;

export interface Digest {
  type: string;
  length: string;
  /** Empty for a big key, which is compared by type, length and expiry alone. */
  hash: string;
  expiry: number;
}

export async function digestsOf(node: Connection, keys: Buffer[]): Promise<Digest[]> {
  const digests: Digest[] = [];
  while (digests.length < keys.length) {
    const some = await node.call<[string, string, string, string][]>(
      'EVAL',
      DIGEST,
      0,
      packKeys(keys.slice(digests.length)),
    );
    digests.push(...some.map(([type, length, hash, expiry]) => ({ type, length, hash, expiry: Number(expiry) })));
  }
  return digests;
}

export const sameDigest = (a: Digest, b: Digest): boolean =>
  a.type === b.type && a.length === b.length && a.expiry === b.expiry && (a.hash === b.hash || !a.hash || !b.hash);
