import { sleep } from '../../model/runtime.ts';
import { systemRuntime } from '../../model/system-runtime.ts';
import type { Connection } from '../../redis/connection.ts';
import { CORE_TYPES } from '../rdb/format.ts';
import type { Dump } from './converted-dumps.ts';
import { LUA_EVICTION_HISTORY } from './eviction-history.ts';
import { LUA_MEMORY_GUARD } from './memory-guard.ts';
import { LUA_STREAM_STATE } from './stream-state.ts';

/** A key above this size goes in pieces. */
export const BIG_KEY_BYTES = 256 * 1024;
export const GIANT_STRING_BYTES = 1024 * 1024;

// Strings go by MGET and MSET, at a fraction of the cost of DUMP and RESTORE. MGET takes few keys at first, and more
// as their values prove small. An expiry too far off for Lua's numbers sends its key the way of the big ones.
// Only RESTORE can set a key's eviction history, so where that matters, strings are dumped too.
const READ = `#!lua flags=no-writes${LUA_STREAM_STATE}${LUA_EVICTION_HISTORY}
local keys, budget = cmsgpack.unpack(ARGV[1]), tonumber(ARGV[2])
local expiring = not string.find(redis.call('INFO', 'keyspace'), 'db' .. ARGV[5] .. ':keys=%d+,expires=0,')
local strings, expiries, dumps, gone, big, streams = {}, {}, {}, {}, {}, {}
local done, bytes, step, n, longest, kinds = 0, 0, 4, 0, 0, {}
local function shortString(key)
  local length = redis.pcall('STRLEN', key)
  return type(length) == 'number' and length <= ${BIG_KEY_BYTES} and redis.call('GET', key)
end
while done < #keys and bytes < budget do
  local values = measure and { false } or ARGV[3] == '1' and { shortString(keys[done + 1]) }
    or redis.call('MGET', unpack(keys, done + 1, math.min(done + step, #keys)))
  for i = 1, #values do
    done = done + 1
    local key, value = keys[done], values[i]
    local expiry = expiring and redis.call('PEXPIRETIME', key) or -1
    local kind = value and 'string' or redis.call('TYPE', key).ok
    if not value and kind ~= 'none' then kinds[kind] = true end
    if kind == 'none' then
      gone[#gone + 1] = key
    elseif expiry >= 2 ^ 53 or (value and #value or redis.call('MEMORY', 'USAGE', key)) > ${BIG_KEY_BYTES} then
      big[#big + 1], longest = done - 1, math.max(longest, value and #value or 0)
    elseif value then
      strings[n + 1], strings[n + 2], n = key, value, n + 2
      if expiry >= 0 then expiries[#expiries + 1] = { key, expiry } end
    else
      local history = historyOf(key)
      value = redis.call('DUMP', key)
      dumps[#dumps + 1] = { key, math.max(expiry, 0), value, measure, history }
      if kind == 'stream' then streams[#streams + 1] = { done - 1, streamState(key), #value } end
    end
    bytes = bytes + #key + (value and #value or 0) + 1
    if bytes >= budget then break end
  end
  step = math.max(1, math.min(step * 4, 128, math.floor((budget - bytes) * done / bytes)))
end
local values, apart = n / 2 + #dumps, {}
if ARGV[4] == '1' then apart, dumps = dumps, {} end
for kind in string.gmatch('${CORE_TYPES.join(' ')}', '%a+') do kinds[kind] = nil end
return { done, values, cmsgpack.pack(strings, expiries, dumps, gone), big, streams, longest, apart, next(kinds) and 1 or 0 }`;

// Redis 7.2.0 to 7.2.4 pass a multiple of 10^8 to a command as 4e+12 and the like, which is then no integer.
const WRITE = `#!lua${LUA_MEMORY_GUARD}
local assertRoom = guard(ARGV[2] == '1')
local function integer(n) return n > 0 and n % 1e8 == 0 and string.format('%.0f', n) or n end
local strings, expiries, dumps, gone = cmsgpack.unpack(ARGV[1])
local stored = 0
assertRoom(1.25 * #ARGV[1] + 64 * #strings)
for from = 1, #strings, 1000 do
  local to = math.min(from + 999, #strings)
  if redis.call('MSET', unpack(strings, from, to)).ok then stored = stored + (to - from + 1) / 2 end
end
for _, each in ipairs(expiries) do redis.call('PEXPIREAT', each[1], integer(each[2])) end
for _, each in ipairs(dumps) do
  assertRoom(0)
  if redis.call('RESTORE', each[1], integer(each[2]), each[3], 'REPLACE', 'ABSTTL', unpack(each, 4)).ok then stored = stored + 1 end
end
for _, key in ipairs(gone) do redis.call('UNLINK', key) end
local time, overdue = (#expiries > 0 or #dumps > 0) and redis.call('TIME'), {}
for _, list in ipairs({ expiries, dumps }) do
  for _, each in ipairs(list) do
    if each[2] > 0 and each[2] <= time[1] * 1000 + time[2] / 1000 then overdue[#overdue + 1] = each[1] end
  end
end
return { stored, overdue }`;

export interface Batch {
  /** How many of the keys asked for it covers, from the first. */
  covered: number;
  /** How many values it holds. */
  values: number;
  /** Opaque: values, expiries and the names of keys that are gone. */
  blob: Buffer;
  /** The dumped values, if they were asked for apart from the blob. */
  dumps: Dump[];
  /** Positions of keys left out for their size. */
  big: number[];
  streams: { position: number; state: string; bytes: number }[];
  /** The length of the longest string that was read only to be left out. */
  longestString: number;
  hasModuleKeys: boolean;
}

type Reply = [string, string, Buffer, string[], [string, Buffer, string][], string, Dump[], string];

/** The first of these keys, as far as their names alone leave room in a batch of `budget` bytes. */
export function withinBudget(keys: Buffer[], budget: number): Buffer[] {
  let bytes = 0;
  const last = keys.findIndex((key) => (bytes += key.length) >= budget);
  return last < 0 ? keys : keys.slice(0, last + 1);
}

/**
 * Reads packed keys, in one atomic step, until about `budget` bytes are read. A `wary` read is slower, as it asks each
 * string's length before its value.
 */
export async function readBatch(
  source: Connection,
  keys: Buffer,
  budget: number,
  { wary, dumpsApart }: { wary: boolean; dumpsApart: boolean },
): Promise<Batch> {
  const [covered, values, blob, big, streams, longest, dumps, ofModules] = await source.bytes<Reply>(
    'EVAL',
    READ,
    0,
    keys,
    budget,
    Number(wary),
    Number(dumpsApart),
    source.db,
  );
  return {
    covered: Number(covered),
    values: Number(values),
    blob,
    dumps,
    big: big.map(Number),
    longestString: Number(longest),
    hasModuleKeys: ofModules === '1',
    streams: streams.map(([at, state, bytes]) => ({
      position: Number(at),
      state: state.toString(),
      bytes: Number(bytes),
    })),
  };
}

/**
 * Makes the batch's keys on the target what they were on the source, and gives how many values it stored. The target
 * drops a key whose deadline passed on the way and sends no `expired` event, so the source is made to expire it.
 */
export async function writeBatch(
  source: Connection,
  target: Connection,
  { blob }: Batch,
  mayEvict: boolean,
): Promise<number> {
  const [stored, overdue] = await target.bytes<[string, Buffer[]]>('EVAL', WRITE, 0, blob, Number(mayEvict));
  if (overdue.length === 0) return Number(stored);
  // A key lives through the millisecond of its deadline.
  await sleep(systemRuntime, 2);
  await Promise.all(overdue.map((key) => source.call('EXISTS', key)));
  return Number(stored);
}
