import { createHash, randomBytes } from 'node:crypto';
import { MAP_KEY } from '@slotwise/protocol';
import { isPlanted } from '../model/planted-bugs.ts';
import type { Connection, Info } from './connection.ts';

const DATA_RULES =
  '~* &* +@all -@admin -select -swapdb -move -flushall -flushdb -migrate -script|debug -client|reply'.split(' ');

const OBSERVER_RULES = [
  `%R~${MAP_KEY}`,
  '&*',
  ...[
    'get ping quit hello info acl|whoami client|id client|setname',
    'subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe',
    // Scripts that declare no key run as this user, which keeps them from the application's keys.
    'eval eval_ro evalsha evalsha_ro fcall fcall_ro multi exec publish spublish pubsub time echo',
  ].flatMap((commands) => commands.split(' ').map((command) => `+${command}`)),
];

/** Every ACL user of ours, in any cluster, begins with this. */
export const USER_PREFIX = 'slotwise-';

export const observerName = (clusterId: string): string => `${USER_PREFIX}${clusterId}-observer`;
const dataPrefix = (clusterId: string): string => `${USER_PREFIX}${clusterId}-data-`;
export const workerPrefix = (clusterId: string): string => `${USER_PREFIX}${clusterId}-worker-`;

const epochOf = (user: string): number => Number(user.split('-').at(-2));

/** A password as an ACL rule. Only its hash travels, so the node's slow log and MONITOR never show it. */
export const passwordRule = (password: string): string => `#${createHash('sha256').update(password).digest('hex')}`;

interface Secrets {
  id: string;
  password: string;
  otherPasswords?: { rule: string }[];
}

export const passwordRules = ({ password, otherPasswords = [] }: Secrets): string[] => [
  passwordRule(password),
  ...otherPasswords.map(({ rule }) => rule),
];

/** Makes a data user for the map that will follow `version`. Nobody can guess its name before that map is out. */
export async function createDataUser(admin: Connection, cluster: Secrets & { version: number }): Promise<string> {
  const user = `${dataPrefix(cluster.id)}${cluster.version + 1}-${randomBytes(6).toString('hex')}`;
  await admin.call('ACL', 'SETUSER', user, 'on', ...passwordRules(cluster), ...DATA_RULES);
  return user;
}

export async function createObserver(admin: Connection, cluster: Secrets): Promise<void> {
  const rules = ['on', 'resetpass', ...passwordRules(cluster), ...OBSERVER_RULES];
  await admin.call('ACL', 'SETUSER', observerName(cluster.id), ...rules);
}

const observerUpdatedOn = new WeakSet<Connection>();

/** Gives an observer that an earlier version made the rights of this version. It acts once on each connection. */
export async function updateObserverRights(admin: Connection, clusterId: string): Promise<void> {
  if (observerUpdatedOn.has(admin)) return;
  await admin.call('ACL', 'SETUSER', observerName(clusterId), ...OBSERVER_RULES);
  observerUpdatedOn.add(admin);
}

/** Leaves a user's rights and open connections as they are. */
export async function setPasswords(admin: Connection, user: string, cluster: Secrets): Promise<void> {
  await admin.call('ACL', 'SETUSER', user, 'resetpass', ...passwordRules(cluster));
}

export interface User {
  name: string;
  active: boolean;
}

export interface ListedUser extends User {
  /** It can sign in. */
  enabled: boolean;
  /** As ACL rules. */
  passwords: string[];
}

/** Our users on a node, of any cluster. */
export async function listUsers(admin: Connection): Promise<ListedUser[]> {
  const lines = await admin.call<string[]>('ACL', 'LIST');
  return lines
    .map((line) => line.split(' '))
    .map(([, name = '', ...rules]) => ({
      name,
      active: rules.includes('on') || !rules.includes('-@all'),
      enabled: rules.includes('on'),
      passwords: rules.filter((rule) => rule.startsWith('#')),
    }))
    .filter(({ name }) => name.startsWith(USER_PREFIX));
}

/** The data users that came before `current`. A later one is about to be published, and is left alone. */
export function formerDataUsers(users: User[], clusterId: string, current: string): User[] {
  return users.filter(
    ({ name }) => name.startsWith(dataPrefix(clusterId)) && name !== current && epochOf(name) <= epochOf(current),
  );
}

/** `last` and the data users that came before it. */
export function dataUsersThrough(users: User[], clusterId: string, last: string): User[] {
  return [...formerDataUsers(users, clusterId, last), ...users.filter(({ name }) => name === last)];
}

/** The version of the latest map that a data user was made for. */
export const latestEpoch = (users: User[], clusterId: string): number =>
  Math.max(0, ...users.filter(({ name }) => name.startsWith(dataPrefix(clusterId))).map(({ name }) => epochOf(name)));

export async function listClients(admin: Connection): Promise<Info[]> {
  // Only spaces part the fields: a client's own name, such as `app=web,id=3`, may hold anything else.
  const pairs = (line: string) => Array.from(line.matchAll(/([^ =]+)=(\S*)/g), ([, field, value]) => [field, value]);
  const lines = (await admin.call('CLIENT', 'LIST')).trim().split('\n');
  return lines.map((line) => Object.fromEntries(pairs(line)) as Info);
}

/** Once this returns, none of these users' connections runs another command on the data. */
export async function retireUsers(admin: Connection, users: User[]): Promise<void> {
  if (isPlanted('no-fence')) return;
  // `off` would only refuse new connections.
  const resets = users.filter(({ active }) => active).map(({ name }) => admin.call('ACL', 'SETUSER', name, 'reset'));
  const [{ blocked_clients }] = await Promise.all([admin.info('clients'), ...resets]);
  if (blocked_clients === '0') return;
  // Redis 7.0 goes on serving a client that blocked before its user lost its rights.
  const names = new Set(users.map(({ name }) => name));
  const blocked = (await listClients(admin)).filter(({ user, flags }) => names.has(user!) && flags!.includes('b'));
  await Promise.all(blocked.map(({ id }) => admin.call('CLIENT', 'UNBLOCK', id!, 'ERROR')));
}

/** Deletes users, which closes their connections. */
export async function deleteUsers(admin: Connection, users: User[]): Promise<void> {
  if (users.length > 0) await admin.call('ACL', 'DELUSER', ...users.map(({ name }) => name));
}

const RETIRED_GRACE_SECONDS = 3600;

/** Deletes the retired users among these that nobody has used for long. Closing a connection in use would turn its refusals into unknown outcomes. */
export async function deleteUnusedUsers(admin: Connection, users: User[]): Promise<void> {
  const retired = users.filter(({ active }) => !active);
  if (retired.length === 0) return;
  const clients = await listClients(admin);
  const inUse = new Set(clients.filter(({ idle }) => Number(idle) < RETIRED_GRACE_SECONDS).map(({ user }) => user));
  await deleteUsers(
    admin,
    retired.filter(({ name }) => !inUse.has(name)),
  );
}
