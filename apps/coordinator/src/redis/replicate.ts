import type { ReplicaSettings, ReplicationLogin, ReplicationSource } from '../model/servers.ts';
import { linkIdOfUser } from '../model/user-names.ts';
import type { Connection } from './connection.ts';
import { inOneWrite } from './one-write.ts';
import { readSetting } from './persistence.ts';

export async function readReplicaSettings(admin: Connection): Promise<ReplicaSettings> {
  const [user = '', priority = '100'] = await inOneWrite(admin, () => [
    readSetting(admin, 'masteruser'),
    readSetting(admin, 'replica-priority'),
  ]);
  return { user, priority: Number(priority) };
}

/** It applies from the replica's next connection on. */
export const setReplicationLogin = (server: Connection, { user, password }: ReplicationLogin) =>
  server.call('CONFIG', 'SET', 'masteruser', user, 'masterauth', password);

/** Has a server follow a primary as the given user, or with no source, stop replicating and keep its data. */
export async function replicate(server: Connection, source: ReplicationSource | undefined): Promise<void> {
  if (!source) return void (await server.call('REPLICAOF', 'NO', 'ONE'));
  const { user: formerUser } = await readReplicaSettings(server);
  if (source.tls) await server.call('CONFIG', 'SET', 'tls-replication', 'yes');
  await inOneWrite(server, () => [
    setReplicationLogin(server, source),
    server.call('REPLICAOF', source.host, source.port),
    // A connection that signed in as somebody else could not be cut off by deleting the link's users.
    linkIdOfUser(formerUser) !== linkIdOfUser(source.user) && server.call('CLIENT', 'KILL', 'TYPE', 'master'),
  ]);
}
