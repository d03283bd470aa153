// Reads a server's ACL users, with the settings that decide how they can be changed and saved.
import { type AclUser, parseAclUser } from '../model/acl.ts';
import { publicAddress } from '../model/address.ts';
import type { ServerAcl } from '../model/seal.ts';
import { OPERATOR_USER } from '../model/user-names.ts';
import { type Connection, fieldsOf, ignoreRefusal, type Info } from './connection.ts';

const DEFAULT_DATABASES = 16;

function hasDatabaseAcls({ valkey_version = '0.0' }: Info): boolean {
  const [major = 0, minor = 0] = valkey_version.split('.').map(Number);
  return major > 9 || (major === 9 && minor >= 1);
}

export function loginOf({ address: { username = 'default' } }: Connection): string {
  return username === OPERATOR_USER ? 'default' : username;
}

const fixedSettings = new WeakMap<Connection, Record<string, string | undefined>>();

/** Reads a setting that cannot change while a server runs, once on a connection. */
async function readFixedSetting(admin: Connection, name: 'databases' | 'aclfile'): Promise<string | undefined> {
  const known = fixedSettings.get(admin) ?? {};
  fixedSettings.set(admin, known);
  if (!(name in known)) known[name] = (await admin.call<string[]>('CONFIG', 'GET', name).catch(ignoreRefusal))?.[1];
  return known[name];
}

/** ACL LIST is read once a second and seldom changes, so each connection keeps the users that it parsed last. */
const lastUsers = new WeakMap<Connection, { text: string; users: AclUser[] }>();

function parseUsers(admin: Connection, lines: string[]): AclUser[] {
  const text = lines.join('\n');
  if (lastUsers.get(admin)?.text !== text) lastUsers.set(admin, { text, users: lines.map(parseAclUser) });
  return lastUsers.get(admin)!.users;
}

function successesOf(commandStatistics: string | undefined): number {
  const { calls = 0, failed_calls = 0 } = fieldsOf(commandStatistics);
  return Number(calls) - Number(failed_calls);
}

/** On a server with an ACL file, CONFIG REWRITE saves no user. On any other, ACL SAVE fails. */
async function countSaves(admin: Connection, info: Info): Promise<Pick<ServerAcl, 'saves' | 'savedWith'>> {
  const rewrites = successesOf(info['cmdstat_config|rewrite']);
  return rewrites > 0 && !(await readFixedSetting(admin, 'aclfile'))
    ? { saves: rewrites, savedWith: 'CONFIG REWRITE' }
    : { saves: successesOf(info['cmdstat_acl|save']), savedWith: 'ACL SAVE' };
}

/** From the lines of ACL LIST, and INFO's server, persistence and commandstats sections. */
export const aclOf = async (admin: Connection, lines: string[], info: Info): Promise<ServerAcl> => ({
  address: publicAddress(admin.address),
  runId: info.run_id!,
  login: loginOf(admin),
  users: parseUsers(admin, lines),
  hasAof: info.aof_enabled === '1',
  databases: hasDatabaseAcls(info)
    ? Number((await readFixedSetting(admin, 'databases')) ?? DEFAULT_DATABASES)
    : undefined,
  ...(await countSaves(admin, info)),
});
