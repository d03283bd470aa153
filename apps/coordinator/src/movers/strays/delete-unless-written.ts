import { type Connection, ReplyError } from '../../redis/connection.ts';
import { packKeys } from '../../redis/key-list.ts';
import { inOneWrite } from '../../redis/one-write.ts';
import { WOULD_WRITE } from '../../redis/vitals.ts';

type Choose = (keys: Buffer[]) => Promise<Buffer[]>;

/** The time that Redis 7 spends on WATCH grows with the square of the number of keys. */
const KEYS_AT_ONCE = 500;

const LUA_HASH = `
local function hashOf(key)
  return redis.sha1hex(redis.call('DUMP', key) or '') .. redis.call('PEXPIRETIME', key)
end`;

const HASHES = `#!lua flags=no-writes${LUA_HASH}
local hashes = {}
for i, key in ipairs(cmsgpack.unpack(ARGV[1])) do hashes[i] = hashOf(key) end
return hashes`;

const DELETE_IF_SAME = `#!lua flags=allow-oom${LUA_HASH}
local deleted = {}
for i, key in ipairs(cmsgpack.unpack(ARGV[1])) do
  deleted[i] = hashOf(key) == ARGV[1 + i] and 1 or 0
  if deleted[i] == 1 then redis.call('UNLINK', key) end
end
return deleted`;

/** For `catch`: gives true where the server refused a command because it is full, and throws any other failure. */
function refusedAsFull(error: unknown): true {
  if (error instanceof ReplyError && error.reply.includes('OOM')) return true;
  throw error;
}

/**
 * Deletes the keys that `choose` picks, unless they are written while it looks at them, and gives those that it deleted.
 * Nothing else may use the connection meanwhile.
 */
export async function deleteUnlessWritten(holder: Connection, keys: Buffer[], choose: Choose): Promise<Buffer[]> {
  if (keys.length === 0) return [];
  if (keys.length <= KEYS_AT_ONCE) {
    const outcome = await deleteWatched(holder, keys, choose);
    if (outcome === 'full') return deleteUnchanged(holder, keys, choose);
    if (outcome !== 'written') return outcome;
    if (keys.length === 1) return [];
  }
  const half = keys.length >> 1;
  const first = await deleteUnlessWritten(holder, keys.slice(0, half), choose);
  return [...first, ...(await deleteUnlessWritten(holder, keys.slice(half), choose))];
}

async function deleteWatched(
  holder: Connection,
  keys: Buffer[],
  choose: Choose,
): Promise<Buffer[] | 'written' | 'full'> {
  const [isFull] = await inOneWrite(holder, () => [
    holder.call('EVAL', WOULD_WRITE, 0).then(() => false, refusedAsFull),
    holder.call('WATCH', ...keys),
  ]);
  const chosen = isFull ? [] : await choose(keys);
  if (chosen.length === 0) return holder.call('UNWATCH').then(() => (isFull ? 'full' : []));
  const replies = await inOneWrite(holder, () => [
    holder.call('MULTI'),
    holder.call('UNLINK', ...chosen),
    holder.call<unknown[] | null>('EXEC'),
  ]).catch(refusedAsFull);
  return replies === true ? 'full' : replies[2] ? chosen : 'written';
}

/**
 * A server that is over its `maxmemory` refuses every command inside MULTI, so there a script compares each value with an
 * earlier hash. That dumps the value twice, which a big key makes too slow for use on every server.
 */
async function deleteUnchanged(holder: Connection, keys: Buffer[], choose: Choose): Promise<Buffer[]> {
  const hashes = await holder.call<string[]>('EVAL', HASHES, 0, packKeys(keys));
  const chosen = await choose(keys);
  const expected = chosen.map((key) => hashes[keys.indexOf(key)]!);
  const deleted = await holder.call<string[]>('EVAL', DELETE_IF_SAME, 0, packKeys(chosen), ...expected);
  return chosen.filter((_, at) => deleted[at] === '1');
}
