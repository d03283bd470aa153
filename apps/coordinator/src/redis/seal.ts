import { type AclUser, parseAclUser } from '../model/acl.ts';
import { COORDINATOR_USER, OPERATOR_USER } from '../model/user-names.ts';
import { publicAddress } from '../model/address.ts';
import type { AclChanges, SealStep, ServerAcl, ServerUse } from '../model/seal.ts';
import { readOtherClients, unblockClients } from './clients.ts';
import { type Connection, fieldsOf, ignoreRefusal, type Info } from './connection.ts';
import { inOneWrite } from './one-write.ts';

const DEFAULT_DATABASES = 16;

function hasDatabaseAcls({ valkey_version = '0.0' }: Info): boolean {
  const [major = 0, minor = 0] = valkey_version.split('.').map(Number);
  return major > 9 || (major === 9 && minor >= 1);
}

function loginOf({ address: { username = 'default' } }: Connection): string {
  return username === OPERATOR_USER ? 'default' : username;
}

/** The number of databases cannot change while a server runs, so it is asked for once on a connection. */
const databaseCounts = new WeakMap<Connection, number>();

async function countDatabases(admin: Connection): Promise<number> {
  if (!databaseCounts.has(admin)) {
    const setting = await admin.call<string[]>('CONFIG', 'GET', 'databases').catch(ignoreRefusal);
    databaseCounts.set(admin, Number(setting?.[1] ?? DEFAULT_DATABASES));
  }
  return databaseCounts.get(admin)!;
}

/** ACL LIST is read once a second and seldom changes, so each connection keeps the users that it parsed last. */
const lastUsers = new WeakMap<Connection, { text: string; users: AclUser[] }>();

function parseUsers(admin: Connection, lines: string[]): AclUser[] {
  const text = lines.join('\n');
  if (lastUsers.get(admin)?.text !== text) lastUsers.set(admin, { text, users: lines.map(parseAclUser) });
  return lastUsers.get(admin)!.users;
}

/** From the lines of ACL LIST, and INFO's server and persistence sections. */
export const aclOf = async (admin: Connection, lines: string[], info: Info): Promise<ServerAcl> => ({
  address: publicAddress(admin.address),
  login: loginOf(admin),
  users: parseUsers(admin, lines),
  hasAof: info.aof_enabled === '1',
  databases: hasDatabaseAcls(info) ? await countDatabases(admin) : undefined,
});

export async function readUse(admin: Connection): Promise<ServerUse> {
  const [lines, info, clients] = await inOneWrite(admin, () => [
    admin.call<string[]>('ACL', 'LIST'),
    admin.info('server', 'persistence', 'keyspace'),
    readOtherClients(admin),
  ]);
  const otherDatabases = Object.entries(info)
    .filter(([field]) => /^db[1-9]\d*$/.test(field))
    .map(([field, counts]) => ({ database: Number(field.slice(2)), keys: Number(fieldsOf(counts).keys) }));
  return { ...(await aclOf(admin, lines, info)), clients, otherDatabases };
}

async function changeUsers(admin: Connection, { setUsers, deleteUsers }: AclChanges): Promise<void> {
  await admin.call('ACL', 'SETUSER', COORDINATOR_USER, '~*', '&*', '+@all');
  // One at a time, so that `default` is never switched off after its replacement was refused.
  for (const rules of setUsers) await admin.call('ACL', 'SETUSER', ...rules);
  if (deleteUsers.length > 0) await admin.call('ACL', 'DELUSER', ...deleteUsers);
}

/** Writes the users to the ACL file, or else to the configuration file. A server with neither has nothing saved to correct. */
async function saveUsers(admin: Connection): Promise<void> {
  if (await admin.call('ACL', 'SAVE').catch(ignoreRefusal)) return;
  await admin.call('CONFIG', 'REWRITE').catch(ignoreRefusal);
}

/** Once this returns, no client of a sealed user reaches data. Redis itself closes the subscribers that lose a channel. */
export async function applySeal(admin: Connection, step: SealStep): Promise<void> {
  if (step.isNeeded) await changeUsers(admin, step);
  if (step.server.needsSave) await saveUsers(admin);
  if (step.closeDefault) {
    // Replicas and Sentinels use no keys, and closing their connections would only set off a failover.
    const closing = (await readOtherClients(admin)).filter(
      ({ user, activity }) => user === 'default' && activity !== 'replica' && activity !== 'sentinel',
    );
    // A new connection is listed as `default` until it signs in, which it may have done by now.
    await Promise.all(closing.map(({ id }) => admin.call('CLIENT', 'KILL', 'ID', id, 'USER', 'default')));
  }
  await unblockClients(
    admin,
    ({ user, db }) => step.sealedUsers.includes(user) && (db === '0' || !step.keepsOtherDatabases),
  );
}

/** Opens a server, in its saved configuration too, and ends the connection, whose user it deletes. */
export async function applyUnseal(admin: Connection, changes: AclChanges): Promise<void> {
  await changeUsers(admin, changes);
  // The login may lack the right to save, so the rights that were given back are saved before the coordinator's users go.
  await saveUsers(admin);
  const termUser = await admin.call('ACL', 'WHOAMI');
  await admin.call('AUTH', loginOf(admin), admin.address.password ?? '');
  await admin.call('ACL', 'DELUSER', COORDINATOR_USER, termUser);
  await saveUsers(admin).finally(() => admin.closed());
}
