import type { Connection } from '../../redis/connection.ts';
import { packKeys } from '../../redis/key-list.ts';
import { BIG_KEY_BYTES } from './batch.ts';
import { LUA_EVICTION_HISTORY } from './eviction-history.ts';

// Two servers may encode, order and print one value differently, so this hashes elements and not DUMP's bytes, sums
// where order has no meaning, and prints scores itself. Only a type that it cannot read is hashed by its dump,
// less the version and checksum. It stops after a bounded amount of work.
const DIGEST = `${LUA_EVICTION_HISTORY}
local LENGTH = { string = 'STRLEN', list = 'LLEN', set = 'SCARD', zset = 'ZCARD', hash = 'HLEN', stream = 'XLEN', vectorset = 'VCARD' }
local function sum(items, width)
  local total = 0
  for i = 1, #items, width do
    local hash = redis.sha1hex(#items[i] .. ' ' .. table.concat(items, '', i, i + width - 1))
    total = (total + tonumber(string.sub(hash, 1, 8), 16)) % 2 ^ 48
  end
  return string.format('%.0f', total)
end
local keyspace = redis.call('INFO', 'keyspace')
local fieldsExpire = string.find(keyspace, 'subexpiry=[1-9]') or string.find(keyspace, 'volatile_items=[1-9]')
local function fields(key, length)
  local items = redis.call('HGETALL', key)
  -- HLEN counts fields that have expired and are not yet deleted.
  local soonest = #items < 2 * length and 0 or nil
  for i = 1, fieldsExpire and #items or 0, 2 do
    local expiry = redis.call('HPEXPIRETIME', key, 'FIELDS', 1, items[i])[1]
    if expiry ~= -1 then
      items[i + 1], soonest = items[i + 1] .. string.format(' %.0f', expiry), math.min(soonest or expiry, math.max(expiry, 0))
    end
  end
  return sum(items, 2), soonest
end
local function vectors(key, length)
  local items = redis.call('VRANDMEMBER', key, length)
  for i, name in ipairs(items) do
    local vector = redis.call('VEMB', key, name, 'RAW')
    for at = 3, #vector do vector[at] = tonumber(vector[at]) end
    items[i] = cmsgpack.pack(name, vector, redis.call('VGETATTR', key, name))
  end
  return sum(items, 1)
end
local function content(key, kind, length)
  if not LENGTH[kind] then return string.sub(redis.call('DUMP', key), 1, -11) end
  if kind == 'vectorset' then return vectors(key, length) end
  if kind == 'string' then return redis.call('GET', key) end
  if kind == 'list' then return cmsgpack.pack(redis.call('LRANGE', key, 0, -1)) end
  if kind == 'stream' then return cmsgpack.pack(redis.call('XRANGE', key, '-', '+')) end
  if kind == 'set' then return sum(redis.call('SMEMBERS', key), 1) end
  if kind == 'hash' then return fields(key, length) end
  local items = redis.call('ZRANGE', key, 0, -1, 'WITHSCORES')
  for i = 2, #items, 2 do items[i] = tonumber(items[i]) + 0 end
  return cmsgpack.pack(items)
end
local digests, work = {}, 0
for i, key in ipairs(cmsgpack.unpack(ARGV[1])) do
  local kind, length, hash, soonest = redis.call('TYPE', key).ok, 0, '', nil
  if kind ~= 'none' then
    local bytes, history = redis.call('MEMORY', 'USAGE', key), ARGV[2] == 'copy' and historyOf(key)
    length = LENGTH[kind] and redis.call(LENGTH[kind], key) or -1
    if bytes <= ${BIG_KEY_BYTES} then
      hash, soonest = content(key, kind, length)
      hash, work = redis.sha1hex(hash), work + bytes
    elseif kind == 'hash' and fieldsExpire then
      soonest = 0
    end
    if history then setHistory(key, measure, history) end
  end
  digests[i] = { kind, length, hash, string.format('%.0f', redis.call('PEXPIRETIME', key)), soonest or -1 }
  if work > 65536 then break end
end
return digests`;

export interface Digest {
  type: string;
  /** It is -1 for a type that is hashed by its dump. */
  length: string;
  /** Empty for a big key, which is compared by type, length and expiry alone. */
  hash: string;
  expiry: number;
  /** No field of it expires before this time, or at all if this is -1. */
  fieldExpiry: number;
}

/**
 * On Redis 7.0 every read counts as a use of the key. A `copy`, which no client uses yet, is rewritten there to take
 * that back.
 */
export async function digestsOf(node: Connection, keys: Buffer[], role: 'live' | 'copy' = 'live'): Promise<Digest[]> {
  const digests: Digest[] = [];
  while (digests.length < keys.length) {
    const some = await node.call<[string, string, string, string, string][]>(
      'EVAL',
      `#!lua flags=${role === 'copy' ? 'allow-oom' : 'no-writes'}${DIGEST}`,
      0,
      packKeys(keys.slice(digests.length)),
      role,
    );
    digests.push(
      ...some.map(([type, length, hash, expiry, field]) => ({
        type,
        length,
        hash,
        expiry: Number(expiry),
        fieldExpiry: Number(field),
      })),
    );
  }
  return digests;
}

export const sameDigest = (a: Digest, b: Digest): boolean =>
  a.type === b.type && a.length === b.length && a.expiry === b.expiry && (a.hash === b.hash || !a.hash || !b.hash);

/** Whether two digests may stand for one value all the same, since a module need not dump a value in the same way twice. */
export const differOnlyInDump = (a: Digest, b: Digest): boolean =>
  a.length === '-1' && sameDigest(a, { ...b, hash: '' });
