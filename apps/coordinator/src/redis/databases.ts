// Looks into a server's numbered databases. A script selects them, so the connection, which is shared, stays in database 0.
import { SlotwiseError } from '@slotwise/protocol';
import { publicAddress } from '../model/address.ts';
import type { DatabaseKeys } from '../model/databases.ts';
import { type Connection, type Info, ReplyError } from './connection.ts';
import { OUR_KEYS } from './key-list.ts';

const TRY_TO_SELECT = `#!lua flags=no-writes,allow-stale
for _, db in ipairs(ARGV) do
  local failure = redis.pcall('SELECT', db).err
  if failure then return {db, failure} end
end`;

const COUNT_OURS = `#!lua flags=no-writes
local counts = {}
for at, db in ipairs(ARGV) do
  counts[at] = (db == '0' or redis.pcall('SELECT', db).ok) and redis.call('EXISTS', unpack(KEYS)) or 0
end
return counts`;

/** The databases that have keys, ours included, from INFO's keyspace section. */
export const keysByDatabase = (info: Info): DatabaseKeys[] =>
  Object.keys(info)
    .filter((field) => /^db\d+$/.test(field))
    .map((field) => ({ database: Number(field.slice(2)), keys: Number(/\bkeys=(\d+)/.exec(info[field]!)![1]) }));

/** The databases that have keys other than ours, which are looked for only in the `listed` ones. */
export async function countDataKeys(admin: Connection, info: Info, listed: readonly number[]): Promise<DatabaseKeys[]> {
  const ours = await admin.call<string[]>('EVAL', COUNT_OURS, OUR_KEYS.length, ...OUR_KEYS, ...listed);
  return keysByDatabase(info)
    .map(({ database, keys }) => ({ database, keys: keys - Number(ours[listed.indexOf(database)] ?? 0) }))
    .filter(({ keys }) => keys > 0);
}

/** Why a server cannot have these databases listed, if it cannot. */
export async function problemWith(admin: Connection, databases: readonly number[]): Promise<SlotwiseError | undefined> {
  const others = databases.filter((database) => database !== 0);
  if (others.length === 0) return undefined;
  const [database, failure] = (await admin.call<string[] | null>('EVAL', TRY_TO_SELECT, 0, ...others)) ?? [];
  if (failure === undefined) return undefined;
  const server = `The server ${publicAddress(admin.address)} of node ${admin.node}`;
  return failure.includes('out of range')
    ? new SlotwiseError('node-unsupported', `${server} has no database ${database}. Raise its setting databases.`)
    : new ReplyError('node-rights-missing', `${server} does not let our ACL user SELECT ${database}.`, failure);
}

export async function assertHasDatabases(admin: Connection, databases: readonly number[]): Promise<void> {
  const problem = await problemWith(admin, databases);
  if (problem) throw problem;
}
