import type { Connection } from './connection.ts';

const PAGE = 500;

// A SELECT ends with its script, so the connection, which others share, stays in database 0.
const IN_DATABASE = `#!lua flags=no-writes
if ARGV[1] ~= '0' then redis.call('SELECT', ARGV[1]) end`;

// About half a millisecond a call. MEMORY USAGE reads five elements of a collection, and leaves its idle time alone.
const MEASURE_PAGE = `${IN_DATABASE}
local page = redis.call('SCAN', ARGV[2], 'COUNT', ${PAGE})
local least, keys, sizes = tonumber(ARGV[3]), {}, {}
for _, key in ipairs(page[2]) do
  local size = redis.call('MEMORY', 'USAGE', key)
  if size and size >= least then
    keys[#keys + 1] = key
    sizes[#sizes + 1] = size
  end
end
return {page[1], #page[2], keys, cjson.encode(sizes)}`;

const MEASURE_KEY = `${IN_DATABASE}
return {redis.call('TYPE', KEYS[1]).ok, redis.call('MEMORY', 'USAGE', KEYS[1], 'SAMPLES', 64) or 0}`;

/** How many commands a server counts for one of these scripts, besides one for each key of a page. */
export const commandsToMeasure = (what: 'page' | 'key', db: number): number =>
  (what === 'page' ? 2 : 3) + Number(db > 0);

export interface MeasuredPage {
  /** '0' after the last page. */
  cursor: string;
  scanned: number;
  keys: Buffer[];
  sizes: number[];
}

/** One page of SCAN, with the size of each key that has at least `leastBytes`. Smaller ones never leave the node. */
export async function measurePage(
  admin: Connection,
  db: number,
  cursor: string,
  leastBytes: number,
): Promise<MeasuredPage> {
  type Reply = [Buffer, string, Buffer[], Buffer];
  const [next, scanned, keys, sizes] = await admin.bytes<Reply>('EVAL', MEASURE_PAGE, 0, db, cursor, leastBytes);
  return {
    cursor: next.toString(),
    scanned: Number(scanned),
    keys,
    sizes: keys.length === 0 ? [] : (JSON.parse(sizes.toString()) as number[]),
  };
}

/** A key's type and a closer estimate of its size, which is 0 if it has gone. */
export async function measureKey(admin: Connection, db: number, key: Buffer): Promise<{ type: string; bytes: number }> {
  const [type, bytes] = await admin.call<[string, string]>('EVAL', MEASURE_KEY, 1, key, db);
  return { type, bytes: Number(bytes) };
}
