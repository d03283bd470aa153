// The stamps and counts in a server's databases besides 0. The position's key in database 0 notes them in its field
// `databases`, so that a server itself tells which of its databases have our keys, and which have lost them since.
import { randomBytes } from 'node:crypto';
import { POSITION_COUNT_FIELD as COUNT, POSITION_KEY } from '@slotwise/protocol';
import type { Tally } from '../model/position.ts';
import type { Connection } from './connection.ts';
import { OUR_KEYS } from './key-list.ts';

/**
 * A flush takes a database's count away, of which only an earlier value is noted. On a serving primary it is counted as more
 * writes than can have come since, which puts that server ahead of every earlier copy.
 */
const FLUSH_COUNT = 2 ** 32;

/** The fields of the position's key in database 0. */
export const POSITION_FIELDS = [COUNT, 'reign', 'databases'];

/** What a server has of ours, in database 0 and in the others. */
export interface OwnKeys {
  count?: string | null;
  reign?: string | null;
  ownKeys: number;
  others: (Tally & { database: number; ownKeys: number })[];
}

/** Lua that finds the notes, and the databases that are noted or in `ARGV[1]`. The operator's login may not read the notes. */
const NOTES = `local fields = redis.pcall('HMGET', '${POSITION_KEY}', '${POSITION_FIELDS.join("', '")}')
local notes, listed, all = cjson.decode(fields[3] or '{}'), {}, {}
for db in string.gmatch(ARGV[1], '%d+') do listed[db], all[db] = true, true end
for db in pairs(notes) do all[db] = true end
local function tally() return unpack(redis.pcall('HMGET', '${POSITION_KEY}', '${COUNT}', 'stamp')) end`;

const READ = `#!lua flags=no-writes
${NOTES}
local ownKeys, others = redis.call('EXISTS', unpack(KEYS)), {}
for db in pairs(all) do
  local failure = redis.pcall('SELECT', db).err
  local other = {database = tonumber(db), noted = notes[db], ownKeys = 0}
  other.isMissing = string.find(failure or '', 'out of range') ~= nil
  if not failure then
    other.count, other.stamp = tally()
    other.ownKeys = redis.call('EXISTS', unpack(KEYS))
  end
  if other.isMissing or not failure then table.insert(others, cjson.encode(other)) end
end
return {fields[1] or false, fields[2] or false, ownKeys, others}`;

// Whatever leaves the sum, with a flush or a database that is no longer listed, is added to the count in database 0.
const STAMP = `#!lua flags=allow-oom
${NOTES}
local carried = 0
for db in pairs(all) do
  local noted = notes[db]
  notes[db] = nil
  if redis.pcall('SELECT', db).ok then
    local count, stamp = tally()
    local isIntact = noted and noted.stamp == stamp
    if noted and not isIntact then carried = carried + noted.count + ${FLUSH_COUNT} end
    if listed[db] then
      notes[db] = {stamp = isIntact and stamp or ARGV[2] .. db, count = count or '0'}
      if not isIntact then redis.call('HSET', '${POSITION_KEY}', 'stamp', notes[db].stamp) end
    else
      carried = carried + (count or 0)
      redis.call('DEL', unpack(KEYS))
    end
  elseif noted then
    carried = carried + noted.count
  end
end
redis.call('SELECT', 0)
if fields[1] and carried > 0 then redis.call('HINCRBY', '${POSITION_KEY}', '${COUNT}', string.format('%d', carried)) end
if next(notes) then return redis.call('HSET', '${POSITION_KEY}', 'databases', cjson.encode(notes)) end
redis.call('HDEL', '${POSITION_KEY}', 'databases')`;

/** Lua that brings the noted counts up to date. It needs an empty `ARGV[1]`. */
export const NOTE_COUNTS = `${NOTES}
if not fields[3] then return end
local hasChanged = false
for db, noted in pairs(notes) do
  if redis.pcall('SELECT', db).ok then
    local count, stamp = tally()
    if count and count ~= noted.count and stamp == noted.stamp then noted.count, hasChanged = count, true end
  end
end
redis.call('SELECT', 0)
if hasChanged then redis.call('HSET', '${POSITION_KEY}', 'databases', cjson.encode(notes)) end`;

const run = <T>(admin: Connection, script: string, listed: readonly number[], ...args: string[]) =>
  admin.call<T>('EVAL', script, OUR_KEYS.length, ...OUR_KEYS, listed.filter((db) => db !== 0).join(), ...args);

/** Reads our keys at one instant, in the `listed` databases and in any other that still has some. */
export async function readOwnKeys(admin: Connection, listed: readonly number[] = []): Promise<OwnKeys> {
  const [count, reign, ownKeys, rows] = await run<[string | null, string | null, string, string[]]>(
    admin,
    READ,
    listed,
  );
  const others = rows.map((row) => JSON.parse(row) as OwnKeys['others'][number]);
  return { count, reign, ownKeys: Number(ownKeys), others: others.sort((a, b) => a.database - b.database) };
}

/** Stamps each listed database that has no stamp, and takes our keys out of the others. */
export const stampDatabases = (admin: Connection, listed: readonly number[]) =>
  run(admin, STAMP, listed, randomBytes(6).toString('hex'));
