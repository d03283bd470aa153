import type { Connection } from './connection.ts';

const PAGE = 500;

// About half a millisecond a call. MEMORY USAGE reads five elements of a collection, and leaves its idle time alone.
const MEASURE = `#!lua flags=no-writes
local page = redis.call('SCAN', ARGV[1], 'COUNT', ${PAGE})
local least, keys, sizes = tonumber(ARGV[2]), {}, {}
for _, key in ipairs(page[2]) do
  local size = redis.call('MEMORY', 'USAGE', key)
  if size and size >= least then
    keys[#keys + 1] = key
    sizes[#sizes + 1] = size
  end
end
return {page[1], #page[2], keys, cjson.encode(sizes)}`;

export interface MeasuredPage {
  /** '0' after the last page. */
  cursor: string;
  scanned: number;
  keys: Buffer[];
  sizes: number[];
}

/** One page of SCAN, with the size of each key that has at least `leastBytes`. Smaller ones never leave the node. */
export async function measurePage(admin: Connection, cursor: string, leastBytes: number): Promise<MeasuredPage> {
  type Reply = [Buffer, string, Buffer[], Buffer];
  const [next, scanned, keys, sizes] = await admin.bytes<Reply>('EVAL', MEASURE, 0, cursor, leastBytes);
  return {
    cursor: next.toString(),
    scanned: Number(scanned),
    keys,
    sizes: keys.length === 0 ? [] : (JSON.parse(sizes.toString()) as number[]),
  };
}

/** A key's type and a closer estimate of its size, which is 0 if it has gone. */
export async function measureKey(admin: Connection, key: Buffer): Promise<{ type: string; bytes: number }> {
  const [type, bytes] = await Promise.all([admin.call('TYPE', key), admin.call('MEMORY', 'USAGE', key, 'SAMPLES', 64)]);
  return { type, bytes: Number(bytes) };
}
