import { CHECKED_FUNCTION_PREFIX, RESERVED_PREFIX } from '@slotwise/protocol/wire';

// The Lua that goes before a script or a library. It is joined into one line, so that the script keeps its line numbers.
// A library may touch no global but `redis` while it loads, so every other global is used inside a function.

const oneLine = (lua: string) => lua.replace(/^\s*--.*$/gm, '').replace(/\s+/g, ' ');

/**
 * Defines `check`, which returns an error's text for a command that must not run. It needs `isElsewhere` and `plain`.
 */
const CHECK = `
  local LEAVES_DATABASE = 'ERR unsupported-command: a script cannot reach another database.'
  local function isOption(word, name)
    return string.match(string.lower(word), '^[^%z]*') == name
  end
  local function checkReserved(key)
    if string.sub(key, 1, ${RESERVED_PREFIX.length}) == '${RESERVED_PREFIX}' then
      return 'ERR reserved-key: Keys and channels that start with "${RESERVED_PREFIX}" belong to Slotwise.'
    end
  end
  local function checkKey(key)
    return checkReserved(key) or isElsewhere(key) and
      'CROSSSLOT The script used a key outside the slot of its KEYS, which may be on another node. Keep both at home, or give them one hash tag or key group.'
  end
  local function checkOptions(name, words)
    for i = 3, #words - 1 do
      if name == 'copy' then
        if i > 3 and isOption(words[i], 'db') then return LEAVES_DATABASE end
      elseif isOption(words[i], 'by') or isOption(words[i], 'get') then
        -- What SORT puts in place of the star could complete the reserved prefix. Where any key may be used, so may any star.
        local start = string.match(words[i + 1], '^(.-)%*')
        local rest = start and ruleText ~= '' and string.sub('${RESERVED_PREFIX}', #start + 1) or ''
        local problem = start and (checkReserved(start .. rest) or checkKey(start))
        if problem then return problem end
      end
    end
  end
  local function check(name, key, ...)
    if type(name) ~= 'string' or type(key) ~= 'string' and type(key) ~= 'number' then return end
    if plain[name] then return checkKey(key) end
    name = string.lower(name)
    if name == 'select' then return LEAVES_DATABASE end
    local keys = name ~= 'publish' and name ~= 'spublish' and api().pcall('command', 'getkeys', name, key, ...)
    if not keys or keys.err then return checkReserved(key) end
    for i = 1, #keys do
      local problem = checkKey(keys[i])
      if problem then return problem end
    end
    if name == 'copy' or name == 'sort' or name == 'sort_ro' then return checkOptions(name, {name, key, ...}) end
  end`;

/**
 * Defines `isElsewhere` by `ruleText`, which is a `slotRule`, and by `KEYS` and the `first` of them. Keys with the same
 * `slotIdOf` share a slot.
 */
const SLOTS = `
  local rule, firstSlotId, declared
  local function isBefore(a, b)
    for i = 1, #b do
      local x, y = string.byte(a, i) or -1, string.byte(b, i)
      if x ~= y then return x < y end
    end
  end
  local function matches(key, pieces)
    local _, last = nil, 0
    for i = 1, #pieces do
      _, last = string.find(key, pieces[i], last + 1)
      if not last then return false end
    end
    return true
  end
  local function isSpread(key)
    for _, pieces in ipairs(rule.spread) do
      if matches(key, pieces) then return true end
    end
  end
  local function slotIdOf(key)
    local isGrouped
    for _, group in ipairs(rule.groups) do
      if matches(key, group[1]) then key, isGrouped = group[2], true break end
    end
    local tag = rule.tag and string.match(key, rule.tag)
    if tag == '' then tag = nil end
    -- The rule itself stands for the home, since it equals no key and no number.
    if rule.spread and not (isGrouped or tag or isSpread(key)) then return rule end
    local id = rule.width and (tag and string.match(tag, '^%d+$') or not tag and string.match(':' .. key .. ':', ':(%d+):'))
    if id then
      local slot, rest = 0, 0
      for i = 1, #id do
        local part = rest * 10 + string.byte(id, i) - 48
        rest = math.fmod(part, rule.width)
        slot = (slot * 10 + (part - rest) / rule.width) % 16384
      end
      return slot
    end
    key = tag or key
    return rule.from and not isBefore(key, rule.from) and (not rule.to or isBefore(key, rule.to)) or key
  end
  local function isElsewhere(key)
    if key == first or not first or ruleText == '' then return false end
    if not declared then
      declared = {}
      for i = 1, #KEYS do declared[KEYS[i]] = true end
    end
    if declared[key] then return false end
    if not rule then
      rule = cjson.decode(ruleText)
      firstSlotId = slotIdOf(first)
    end
    declared[key] = slotIdOf(key .. '') == firstSlotId
    return not declared[key]
  end`;

/** Defines the checked `redis.pcall` and `redis.call`, and puts them in place of every way to the real ones. */
const SHADOWS = `
  local function try(...)
    local problem = check(...)
    if problem then return {err = problem} end
    return api().pcall(...)
  end
  local function call(...)
    local reply = try(...)
    if type(reply) ~= 'table' or not reply.err then return reply end
    -- Redis would give this function's line as the place of the error, so the caller's is fixed here.
    local source, line = string.match(select(2, pcall(error, '', 3)), '^(.*):(%d+)')
    error(setmetatable(reply, {__index = {source = source and '@' .. source, line = line}, __newindex = function() end}))
  end
  local function refuse()
    error({err = 'ERR unsupported-command: a script cannot load code or change its environment through Slotwise.'})
  end
  redis = {call = call, pcall = try}
  server, getfenv, setfenv, load, loadstring = redis, refuse, refuse, refuse, refuse`;

const guard = (plain: string[], body: string) =>
  oneLine(`local redis, server, _G, getfenv, setfenv, load, loadstring = function() return redis end, function() return _G end do
    local api, globals, plain = redis, server, {${plain.map((name) => `['${name}'] = true`).join()}} ${body} end `);

/** The globals that the guard hides. */
export const HIDDEN = ['redis', 'server', '_G', 'getfenv', 'setfenv', 'load', 'loadstring'];

const GLOBALS = `_G = {${HIDDEN.map((name) => `${name} = ${name}`).join()}} _G._G = _G`;

/** `plain` names commands whose only key is their first argument. The server is asked for the keys of any other. */
export const scriptGuard = (plain: string[]): string =>
  guard(
    plain,
    `local ruleText, first = table.remove(ARGV), KEYS[1] ${SLOTS} ${CHECK} ${SHADOWS} ${GLOBALS}
    setmetatable(redis, {__index = api(), __metatable = false})
    setmetatable(_G, {__index = globals(), __metatable = false})`,
  );

/** Is added to an error that the application's code returns, if that could pass for the server's refusal to run it. */
export const OWN_ERROR_MARK = ' (returned by the script)';

/** Marks `reply`. An error that is raised needs no mark, since the server adds its place to it. */
const MARK_OWN_ERROR = oneLine(`
  local text = type(reply) == 'table' and rawget(reply, 'err')
  if type(text) == 'string' and (text:find('NOPERM') or text:find('NOSCRIPT') or text:find('Function not found')) then
    return {err = text:match('^[^%z]*') .. '${OWN_ERROR_MARK}'}
  end
  return reply`);

export const withErrorMark = (body: string): string => `local reply = (function(...) ${body}\nend)() ${MARK_OWN_ERROR}`;

/**
 * Registers each function twice. The checked form takes the rule as its last argument, and does nothing without one. The
 * form under the given name is for callers that know of no rule.
 */
const REGISTER = `
  local function register(name, callback, options)
    api().register_function{
      function_name = name, callback = callback, flags = options.flags, description = options.description}
  end
  function redis.register_function(options, callback)
    if callback then options = {function_name = options, callback = callback} end
    local name, run = options.function_name, options.callback
    register(name, run and function(keys, args)
      first = nil
      return run(keys, args)
    end, options)
    register('${CHECKED_FUNCTION_PREFIX}' .. name, function(keys, args)
      KEYS, ruleText, first, rule, declared = keys, table.remove(args), keys[1], nil, nil
      local reply = ruleText and run(keys, args)
      ${MARK_OWN_ERROR}
    end, options)
  end`;

const FUNCTIONS = 'log setresp set_repl sha1hex error_reply status_reply acl_check_cmd'.split(' ');
const CONSTANTS = 'LOG_DEBUG LOG_VERBOSE LOG_NOTICE LOG_WARNING REDIS_VERSION REDIS_VERSION_NUM'.split(' ');

/** A library's `redis` is one table while it loads and another when it is called, so each member is passed on by name. */
export const libraryGuard = (plain: string[]): string =>
  guard(
    plain,
    `local KEYS, ruleText, first ${SLOTS} ${CHECK} ${SHADOWS} ${GLOBALS} ${REGISTER}
    ${FUNCTIONS.map((name) => `redis.${name} = function(...) return api().${name}(...) end`).join(' ')}
    ${CONSTANTS.map((name) => `redis.${name} = api().${name}`).join(' ')}
    redis.REPL_NONE, redis.REPL_AOF, redis.REPL_SLAVE, redis.REPL_REPLICA, redis.REPL_ALL = 0, 1, 2, 2, 3`,
  );
