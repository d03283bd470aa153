import { LUA_MEMORY_GUARD } from './memory-guard.ts';
import { LUA_FIELDS } from './stream-state.ts';

/** XRANGE refuses to begin after this id. */
const LAST_STREAM_ID = '18446744073709551615-18446744073709551615';

/**
 * A script that reads up to `count` elements of a key from `cursor` (empty at first), and answers with the next cursor
 * (empty at the end) and the commands that rebuild those elements. The arguments of a last XADD follow by themselves
 * where they are too many for a script to pass on.
 */
const piece = (body: string): string => `#!lua flags=no-writes${LUA_FIELDS}
local key, cursor, count, group, commands = KEYS[1], ARGV[1], tonumber(ARGV[2]), ARGV[3], {}
local wide = {}
local function add(...) commands[#commands + 1] = { ... } end
local function addAll(command, items)
  for from = 1, #items, 1000 do add(command, key, unpack(items, from, math.min(from + 999, #items))) end
end
local function scan(command)
  local page = redis.call(command, key, cursor == '' and 0 or cursor, 'COUNT', count)
  return page[1] ~= '0' and page[1], page[2]
end
local function read()
  local at = tonumber(cursor) or 0
  ${body}
end
return { read() or '', cmsgpack.pack(commands), wide }`;

/** Answers whether the key then exists, or -1 and does nothing if it was expected to exist already and does not. */
export const APPLY_PIECE = `#!lua${LUA_MEMORY_GUARD}
guard(ARGV[3] == '1')(#ARGV[1])
if ARGV[2] == '1' and redis.call('EXISTS', KEYS[1]) == 0 then return -1 end
for _, command in ipairs(cmsgpack.unpack(ARGV[1])) do redis.call(unpack(command)) end
return redis.call('EXISTS', KEYS[1])`;

export const PIECES: Record<string, string> = {
  string: piece(`
  local text = redis.call('GETRANGE', key, at, at + count * 256 - 1)
  add(at == 0 and 'SET' or 'APPEND', key, text)
  return #text == count * 256 and tostring(at + #text)`),

  list: piece(`
  local items = redis.call('LRANGE', key, at, at + count - 1)
  addAll('RPUSH', items)
  return #items == count and tostring(at + count)`),

  set: piece(`
  local following, members = scan('SSCAN')
  addAll('SADD', members)
  return following`),

  zset: piece(`
  local items = redis.call('ZRANGE', key, at, at + count - 1, 'WITHSCORES')
  for i = 1, #items, 2 do items[i], items[i + 1] = items[i + 1], items[i] end
  addAll('ZADD', items)
  return #items == 2 * count and tostring(at + count)`),

  // A server without field expiries answers HPEXPIRETIME with an error.
  hash: piece(`
  local following, items = scan('HSCAN')
  addAll('HSET', items)
  for i = 1, #items, 2 do
    local expiry = redis.pcall('HPEXPIRETIME', key, 'FIELDS', 1, items[i])
    if expiry.err then break end
    if expiry[1] >= 0 then add('HPEXPIREAT', key, string.format('%.0f', expiry[1]), 'FIELDS', 1, items[i]) end
  end
  return following`),
};

/** This script takes a key in one piece, with all that its server keeps in it. */
export const WHOLE = piece(`add('RESTORE', key, 0, redis.call('DUMP', key), 'REPLACE')`);

/** In the order of use, with `consumers` and `pending` once for each group. */
export const STREAM_PIECES = {
  empty: piece(`
  add('XADD', key, 'MAXLEN', 0, '0-1', '', '')
  add('XSETID', key, '0-0')`),

  consumers: piece(`
  add('XGROUP', 'CREATE', key, group, 0)
  for _, consumer in ipairs(redis.pcall('XINFO', 'CONSUMERS', key, group)) do
    add('XGROUP', 'CREATECONSUMER', key, group, fields(consumer).name)
  end`),

  // XCLAIM takes only an entry that exists, and a pending one may have been deleted. So each is claimed through a
  // stand-in while the stream is still empty.
  pending: piece(`
  local time = redis.call('TIME')
  local now = time[1] * 1000 + math.floor(time[2] / 1000)
  local entries = redis.pcall('XPENDING', key, group, cursor == '' and '-' or '(' .. cursor, '+', count)
  for _, entry in ipairs(entries) do
    add('XADD', key, entry[1], '', '')
    add('XCLAIM', key, group, entry[2], 0, entry[1], 'TIME', now - entry[3], 'RETRYCOUNT', entry[4], 'FORCE', 'JUSTID')
  end
  add('XTRIM', key, 'MAXLEN', 0)
  add('XSETID', key, '0-0')
  return #entries == count and entries[count][1]`),

  entries: piece(`
  local entries = redis.call('XRANGE', key, cursor == '' and '-' or '(' .. cursor, '+', 'COUNT', count)
  for _, entry in ipairs(entries) do
    if #entry[2] > 2000 then
      wide = { key, 'NOMKSTREAM', entry[1] }
      for i, text in ipairs(entry[2]) do wide[3 + i] = text end
      return entry[1] ~= '${LAST_STREAM_ID}' and entry[1]
    end
    add('XADD', key, entry[1], unpack(entry[2]))
  end
  return #entries == count and entries[count][1] ~= '${LAST_STREAM_ID}' and entries[count][1]`),

  counters: piece(`
  local stream = fields(redis.call('XINFO', 'STREAM', key))
  add('XSETID', key, stream['last-generated-id'], 'ENTRIESADDED', stream['entries-added'], 'MAXDELETEDID', stream['max-deleted-entry-id'])`),

  position: piece(`
  for _, each in ipairs(redis.call('XINFO', 'GROUPS', key)) do
    each = fields(each)
    if each.name == group then add('XGROUP', 'SETID', key, group, each['last-delivered-id'], 'ENTRIESREAD', each['entries-read'] or -1) end
  end`),
};
