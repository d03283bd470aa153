import type { ServerContents } from '../model/servers.ts';
import { readOtherClients } from './clients.ts';
import type { Connection } from './connection.ts';
import { countDataKeys } from './databases.ts';
import { readMapHead } from './stored-map.ts';

/** What a server holds, and who uses it. The map of the cluster `leaving` does not count as a claim on it. */
export async function readServerContents(admin: Connection, leaving?: string): Promise<ServerContents> {
  const [databases, head, clients] = await Promise.all([
    admin.info('keyspace').then((info) => countDataKeys(admin, info)),
    readMapHead(admin),
    readOtherClients(admin),
  ]);
  return {
    cluster: head && !head.released && head.clusterId !== leaving ? head.name : undefined,
    databases,
    clients: clients
      .filter(({ activity }) => activity === 'keys' || activity === 'channels')
      .map(({ address }) => address),
  };
}
