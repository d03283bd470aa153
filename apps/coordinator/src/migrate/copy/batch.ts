import type { Connection } from '../../nodes/connection.ts';
import { LUA_STREAM_STATE } from './stream-state.ts';

/** A key above this size goes in pieces. */
export const BIG_KEY_BYTES = 256 * 1024;

// Strings go by MGET and MSET, at a fraction of the cost of DUMP and RESTORE. MGET takes few keys at first, and more
// as their values prove small. An expiry too far off for Lua's numbers sends its key the way of the big ones.
const READ = `#!lua flags=no-writes${LUA_STREAM_STATE}
local keys, budget = cmsgpack.unpack(ARGV[1]), tonumber(ARGV[2])
local expiring = not string.find(redis.call('INFO', 'keyspace'), 'db0:keys=%d+,expires=0,')
local strings, expiries, dumps, gone, big, streams = {}, {}, {}, {}, {}, {}
local done, bytes, step, n = 0, 0, 4, 0
while done < #keys and bytes < budget do
  local values = redis.call('MGET', unpack(keys, done + 1, math.min(done + step, #keys)))
  for i = 1, #values do
    done = done + 1
    local key, value = keys[done], values[i]
    local expiry = expiring and redis.call('PEXPIRETIME', key) or -1
    local kind = value and 'string' or redis.call('TYPE', key).ok
    if kind == 'none' then
      gone[#gone + 1] = key
    elseif expiry >= 2 ^ 53 or (value and #value or redis.call('MEMORY', 'USAGE', key)) > ${BIG_KEY_BYTES} then
      big[#big + 1] = done - 1
    elseif value then
      strings[n + 1], strings[n + 2], n = key, value, n + 2
      if expiry >= 0 then expiries[#expiries + 1] = { key, expiry } end
    else
      value = redis.call('DUMP', key)
      dumps[#dumps + 1] = { key, math.max(expiry, 0), value }
      if kind == 'stream' then streams[#streams + 1] = { done - 1, streamState(key), #value } end
    end
    bytes = bytes + #key + (value and #value or 0) + 1
    if bytes >= budget then break end
  end
  step = math.max(1, math.min(step * 4, 128, math.floor((budget - bytes) * done / bytes)))
end
return { done, n / 2 + #dumps, cmsgpack.pack(strings, expiries, dumps, gone), big, streams }`;

const WRITE = `#!lua
local strings, expiries, dumps, gone = cmsgpack.unpack(ARGV[1])
local stored = 0
for from = 1, #strings, 1000 do
  local to = math.min(from + 999, #strings)
  if redis.call('MSET', unpack(strings, from, to)).ok then stored = stored + (to - from + 1) / 2 end
end
for _, each in ipairs(expiries) do redis.call('PEXPIREAT', each[1], each[2]) end
for _, each in ipairs(dumps) do
  if redis.call('RESTORE', each[1], each[2], each[3], 'REPLACE', 'ABSTTL').ok then stored = stored + 1 end
end
for _, key in ipairs(gone) do redis.call('UNLINK', key) end
return stored`;

export interface Batch {
  /** How many of the keys asked for it covers, from the first. */
  covered: number;
  /** How many values it holds. */
  values: number;
  /** Opaque: values, expiries and the names of keys that are gone. */
  blob: Buffer;
  /** Positions of keys left out for their size. */
  big: number[];
  streams: { position: number; state: string; bytes: number }[];
}

type Reply = [string, string, Buffer, string[], [string, Buffer, string][]];

/** Reads packed keys, in one atomic step, until about `budget` bytes are read. */
export async function readBatch(source: Connection, keys: Buffer, budget: number): Promise<Batch> {
  const [covered, values, blob, big, streams] = await source.bytes<Reply>('EVAL', READ, 0, keys, budget);
  return {
    covered: Number(covered),
    values: Number(values),
    blob,
    big: big.map(Number),
    streams: streams.map(([at, state, bytes]) => ({
      position: Number(at),
      state: state.toString(),
      bytes: Number(bytes),
    })),
  };
}

/** Makes the batch's keys on the target what they were on the source, and gives how many values it stored. */
export async function writeBatch(target: Connection, { blob }: Batch): Promise<number> {
  return Number(await target.call('EVAL', WRITE, 0, blob));
}
