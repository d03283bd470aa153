import type { Connection } from '../../redis/connection.ts';

/** Left free for the batches still in the target's input buffer, for one big value, and for its clients' own writes. */
const RESERVE = { bytes: 2 * 1024 * 1024, share: 0.05 };

/**
 * Lua for the scripts that write to a target. `guard(mayEvict)` gives `assertRoom(bytes)`, which fails with an OOM error
 * before that many more bytes could make the server evict keys. That costs nothing where the server never evicts.
 */
export const LUA_MEMORY_GUARD = `
local function guard(mayEvict)
  local memory = mayEvict and '' or redis.call('INFO', 'memory')
  local limit = tonumber(string.match(memory, '\\nmaxmemory:(%d+)') or 0)
  if limit == 0 or string.find(memory, 'maxmemory_policy:noeviction') then return function() end end
  return function(bytes)
    local used = tonumber(string.match(redis.call('INFO', 'memory'), '\\nused_memory:(%d+)'))
    if used + bytes + ${RESERVE.bytes} <= limit * ${1 - RESERVE.share} then return end
    error(redis.error_reply('OOM The copy was stopped near maxmemory, before it could evict keys. Give the node more memory.'))
  end
end`;

/** The script of `assertRoomForCopy`. */
export const ASSERT_ROOM = `#!lua flags=no-writes${LUA_MEMORY_GUARD}\nguard(false)(0)`;

/** Throws if a target is so full that merely receiving a batch could make it evict keys. */
export async function assertRoomForCopy(target: Connection): Promise<void> {
  await target.call('EVAL', ASSERT_ROOM, 0);
}
