import type { ServerContents } from '../model/servers.ts';
import { readOtherClients } from './clients.ts';
import { type Connection, fieldsOf } from './connection.ts';
import { OUR_KEYS } from './key-list.ts';
import { readMapHead } from './stored-map.ts';

/** What a server holds, and who uses it. The map of the cluster `leaving` does not count as a claim on it. */
export async function readServerContents(admin: Connection, leaving?: string): Promise<ServerContents> {
  const [info, ours, head, clients] = await Promise.all([
    admin.info('keyspace'),
    admin.call('EXISTS', ...OUR_KEYS),
    readMapHead(admin),
    readOtherClients(admin),
  ]);
  const databases = Object.entries(info).map(([name, figures]) => ({
    database: Number(name.slice('db'.length)),
    keys: Number(fieldsOf(figures).keys) - (name === 'db0' ? Number(ours) : 0),
  }));
  return {
    cluster: head && !head.released && head.clusterId !== leaving ? head.name : undefined,
    databases: databases.filter(({ keys }) => keys > 0),
    clients: clients
      .filter(({ activity }) => activity === 'keys' || activity === 'channels')
      .map(({ address }) => address),
  };
}
