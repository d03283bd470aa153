/** Setting a key's history means restoring the key, which would stall its node above this size. */
const MOST_RESTORED_BYTES = 2 * 1024 * 1024;

/**
 * Lua for what a node evicts by. `measure` is IDLETIME under an LRU policy, FREQ under an LFU one and otherwise nil.
 * OBJECT and RESTORE both take these words.
 */
export const LUA_EVICTION_HISTORY = `
local measure = ({ lru = 'IDLETIME', lfu = 'FREQ' })[string.match(redis.call('INFO', 'memory'), 'maxmemory_policy:%a+%-(%a+)')]
local function historyOf(key)
  return measure and redis.call('OBJECT', measure, key)
end
local function setHistory(key, its, history)
  local now = its == measure and historyOf(key)
  if not now or now == history or (its == 'IDLETIME' and now > history) then return end
  local expiry = redis.call('PEXPIRETIME', key)
  if expiry >= 2 ^ 53 or redis.call('MEMORY', 'USAGE', key) > ${MOST_RESTORED_BYTES} then return end
  redis.call('RESTORE', key, string.format('%.0f', math.max(expiry, 0)), redis.call('DUMP', key), 'REPLACE', 'ABSTTL', its, history)
end`;

/** Answers with a key's measure and its value, or with nothing where the node evicts by neither. */
export const READ_HISTORY = `#!lua flags=no-writes${LUA_EVICTION_HISTORY}
local history = historyOf(KEYS[1])
return history and { measure, history } or {}`;

/** Takes a key, and what `READ_HISTORY` answered. */
export const SET_HISTORY = `#!lua${LUA_EVICTION_HISTORY}
setHistory(KEYS[1], ARGV[1], tonumber(ARGV[2]))`;
