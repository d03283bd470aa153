import type { ReplicationSource } from '../model/servers.ts';
import type { Connection } from './connection.ts';

const linkOf = (user: string) => user.slice(0, user.lastIndexOf('-'));

/** Has a server follow a primary as the given user, or with no source, stop replicating and keep its data. */
export async function replicate(server: Connection, source: ReplicationSource | undefined): Promise<void> {
  if (!source) return void (await server.call('REPLICAOF', 'NO', 'ONE'));
  const { host, port, tls, user, password } = source;
  const [, formerUser = ''] = await server.call<string[]>('CONFIG', 'GET', 'masteruser');
  await server.call(
    'CONFIG',
    'SET',
    'masteruser',
    user,
    'masterauth',
    password,
    ...(tls ? ['tls-replication', 'yes'] : []),
  );
  await server.call('REPLICAOF', host, port);
  // A connection that signed in as somebody else could not be cut off by deleting the link's users.
  if (linkOf(formerUser) !== linkOf(user)) await server.call('CLIENT', 'KILL', 'TYPE', 'master');
}
