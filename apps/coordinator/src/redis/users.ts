import { MAP_KEY, MARKS_KEY, POSITION_KEY, REPLICATION_CHANNEL, RESERVED_PREFIX } from '@slotwise/protocol';
import type { ObservedUser } from '../model/servers.ts';
import { SERVER_USERS, USER_PREFIX } from '../model/user-names.ts';
import { listClients, unblockClients } from './clients.ts';
import type { Connection } from './connection.ts';

/**
 * Every key but the reserved ones, which a script could otherwise change without declaring them. An ACL cannot exclude
 * a prefix, so these patterns match the keys that stop or differ at each of its letters.
 */
const UNRESERVED_KEYS = [...RESERVED_PREFIX].flatMap((letter, at) => {
  const start = RESERVED_PREFIX.slice(0, at);
  return [`~${start}[^${letter}]*`, `~${start}`];
});

// A client counts and marks its writes in reserved keys. Selectors keep those rights apart from its others.
const COUNTING = `(+hincrby ~${POSITION_KEY})`;
const BOOKKEEPING_RULES = [
  'clearselectors',
  COUNTING,
  '(+client|reply)',
  `(+zadd +zrem +zremrangebyscore +zremrangebyrank ~${MARKS_KEY})`,
];

const DATA_RULES = [
  ...BOOKKEEPING_RULES,
  ...UNRESERVED_KEYS,
  // Clients read the map, and SORT refuses BY and GET to a user that cannot read every key.
  '%R~*',
  ...'&* +@all -@admin -select -swapdb -move -flushall -flushdb -migrate -script|debug -client|reply'.split(' '),
];

const OBSERVER_RULES = [
  `%R~${MAP_KEY}`,
  '&*',
  ...[
    'get ping quit hello info acl|whoami client|id client|setname client|list',
    // A client ends a connection that it has given up, so that no write arrives through it later.
    'client|kill',
    // A client selects its database as this user, and then signs in as the data user, who cannot leave it.
    'select',
    'subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe',
    // Scripts that declare no key run as this user, which keeps them from the application's keys.
    'eval eval_ro evalsha evalsha_ro fcall fcall_ro multi exec publish spublish pubsub time echo',
  ].flatMap((commands) => commands.split(' ').map((command) => `+${command}`)),
];

/** A write that ran just before the fence may still have to be counted, and to wait for a replica. */
const RETIRED_RULES = ['+wait', '+publish', `&${REPLICATION_CHANNEL}`, COUNTING];

export const createDataUser = (admin: Connection, user: string, passwords: string[]) =>
  admin.call('ACL', 'SETUSER', user, 'on', 'resetpass', ...passwords, ...DATA_RULES);

/** Adds rights that a data user of an earlier release lacks. It cannot bring a retired user back. */
export const allowBookkeeping = (admin: Connection, user: string) =>
  admin.call('ACL', 'SETUSER', user, ...BOOKKEEPING_RULES);

export const createObserver = (admin: Connection, user: string, passwords: string[]) =>
  admin.call('ACL', 'SETUSER', user, 'on', 'resetpass', ...passwords, ...OBSERVER_RULES);

export const createWorkerUser = (admin: Connection, user: string, passwords: string[]) =>
  admin.call('ACL', 'SETUSER', user, 'on', ...passwords, '~*', '&*', '+@all');

/**
 * SYNC is for the second channel over which Valkey can send its snapshot.
 * The primary also pings its replicas each second from then on, so that their silence tells that it has stopped.
 */
export const createReplicaUser = (admin: Connection, user: string, passwords: string[]) =>
  Promise.all([
    admin.call('ACL', 'SETUSER', user, 'on', ...passwords, '+sync', '+replconf', '+ping', '+psync'),
    admin.call('CONFIG', 'SET', 'repl-ping-replica-period', 1),
  ]);

/** Leaves a user's rights and open connections as they are. */
export const setPasswords = (admin: Connection, user: string, passwords: string[]) =>
  admin.call('ACL', 'SETUSER', user, 'resetpass', ...passwords);

/** Our users among the lines of ACL LIST, of any cluster. Those that belong to the server are left out. */
export function usersIn(lines: string[]): ObservedUser[] {
  // Selectors come last, in brackets, and each has a `-@all` of its own.
  return lines
    .map((line) => line.split(' (', 1)[0]!.split(' '))
    .map(([, name = '', ...rules]) => ({
      name,
      active: rules.includes('on') || !rules.includes('-@all'),
      enabled: rules.includes('on'),
      passwords: rules.filter((rule) => rule.startsWith('#')),
    }))
    .filter(({ name }) => name.startsWith(USER_PREFIX) && !SERVER_USERS.includes(name));
}

export const listUsers = async (admin: Connection) => usersIn(await admin.call<string[]>('ACL', 'LIST'));

/** Once this returns, none of these users' connections runs another command on the data. */
export async function retireUsers(admin: Connection, users: string[]): Promise<void> {
  // `off` would only refuse new connections.
  const resets = users.map((name) => admin.call('ACL', 'SETUSER', name, 'reset', ...RETIRED_RULES));
  await Promise.all([...resets, unblockClients(admin, ({ user, cmd }) => users.includes(user) && cmd !== 'wait')]);
}

/** Deletes users, which closes their connections. */
export async function deleteUsers(admin: Connection, users: string[]): Promise<void> {
  if (users.length > 0) await admin.call('ACL', 'DELUSER', ...users);
}

const RETIRED_GRACE_SECONDS = 3600;

/** Deletes those of these retired users that nobody has used for long. */
export async function deleteUnusedUsers(admin: Connection, users: string[]): Promise<void> {
  const clients = await listClients(admin);
  const inUse = new Set(clients.filter(({ idle }) => Number(idle) < RETIRED_GRACE_SECONDS).map(({ user }) => user));
  await deleteUsers(
    admin,
    users.filter((name) => !inUse.has(name)),
  );
}
