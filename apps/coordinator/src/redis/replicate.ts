import type { ReplicationSource } from '../model/servers.ts';
import { USER_PREFIX } from '../model/user-names.ts';
import { type Connection, ignoreRefusal } from './connection.ts';

/** No server has this user, and a replica whose AUTH fails asks for no data. */
const NO_LOGIN = ['masteruser', `${USER_PREFIX}nobody`, 'masterauth', 'none'];

const linkOf = (user: string) => user.slice(0, user.lastIndexOf('-'));

/** Whether the server's configuration file may name a primary: it has been saved, or somebody else has made it a replica. */
async function mayRestartAsReplica(server: Connection, user: string): Promise<boolean> {
  const info = await server.info('replication', 'commandstats');
  const isOurDoing = user.startsWith(USER_PREFIX) && info.cmdstat_replicaof !== undefined;
  const hasBeenReplica = info.role !== 'master' || (info.cmdstat_replicaof ?? info.cmdstat_slaveof) !== undefined;
  return info['cmdstat_config|rewrite'] !== undefined || (hasBeenReplica && !isOurDoing);
}

/**
 * Saves the server's role with a login that does not work. After a restart it would otherwise copy whatever answers at
 * that address, such as a primary that has restarted empty. The doctor reports a server that cannot save.
 */
async function saveWithoutLogin(server: Connection): Promise<void> {
  await server.call('CONFIG', 'SET', ...NO_LOGIN);
  await server.call('CONFIG', 'REWRITE').catch(ignoreRefusal);
}

/** Has a server follow a primary as the given user, or with no source, stop replicating and keep its data. */
export async function replicate(server: Connection, source: ReplicationSource | undefined): Promise<void> {
  const [, formerUser = ''] = await server.call<string[]>('CONFIG', 'GET', 'masteruser');
  const mustSave = await mayRestartAsReplica(server, formerUser);
  if (!source) await server.call('REPLICAOF', 'NO', 'ONE');
  if (mustSave) await saveWithoutLogin(server);
  if (!source) return;
  const { host, port, tls, user, password } = source;
  const login = ['masteruser', user, 'masterauth', password];
  await server.call('CONFIG', 'SET', ...login, ...(tls ? ['tls-replication', 'yes'] : []));
  await server.call('REPLICAOF', host, port);
  // A connection that signed in as somebody else could not be cut off by deleting the link's users.
  if (linkOf(formerUser) !== linkOf(user)) await server.call('CLIENT', 'KILL', 'TYPE', 'master');
}
