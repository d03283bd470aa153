import type { Connection } from '../../redis/connection.ts';
import { packKeys } from '../../redis/key-list.ts';

/** The state of a stream that has consumer groups. Theirs is never known to be unchanged. */
export const GROUPED = 'grouped';

/** Lua that turns one of XINFO's flat lists into a table. */
export const LUA_FIELDS = `
local function fields(list)
  local named = {}
  for i = 1, #list, 2 do named[list[i]] = list[i + 1] end
  return named
end`;

/** Lua for what can change in a stream with no invalidation: its groups, and whatever XSETID and XCFGSET set. */
export const LUA_STREAM_STATE = `${LUA_FIELDS}
local function streamState(key)
  local stream = fields(redis.call('XINFO', 'STREAM', key))
  if stream.groups > 0 then return '${GROUPED}' end
  local settings = (stream['idmp-duration'] or '') .. ' ' .. (stream['idmp-maxsize'] or '') .. ' ' .. (stream['iids-tracked'] or '')
  return stream['last-generated-id'] .. ' ' .. stream['entries-added'] .. ' ' .. stream['max-deleted-entry-id'] .. ' ' .. settings
end`;

const STATES = `#!lua flags=no-writes${LUA_STREAM_STATE}
local states = {}
for i, key in ipairs(cmsgpack.unpack(ARGV[1])) do
  states[i] = redis.call('TYPE', key).ok == 'stream' and streamState(key) or ''
end
return states`;

/** Each key's state, empty where it is not a stream. */
export const streamStates = (source: Connection, keys: Buffer[]): Promise<string[]> =>
  source.call('EVAL', STATES, 0, packKeys(keys));
