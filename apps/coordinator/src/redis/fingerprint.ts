import type { ServerFingerprint } from '../model/fingerprint.ts';
import { type Connection, fieldsOf, type Info } from './connection.ts';
import { inOneWrite } from './one-write.ts';
import { readStamp } from './stored-map.ts';

const FLUSH_COMMANDS = ['flushall', 'flushdb', 'swapdb'];
const ROLE_COMMANDS = ['replicaof', 'slaveof', 'failover'];

/**
 * The replicas in INFO's replication section that could be promoted. A backup tool such as `redis-cli --rdb` is listed
 * there too, but announces no port, and Valkey lists a replica's snapshot channel beside the replica.
 */
export const replicasOf = (info: Info): Info[] =>
  Object.keys(info)
    .filter((field) => /^slave\d+$/.test(field))
    .map((field) => fieldsOf(info[field]))
    .filter(({ port, type }) => Number(port) > 0 && type !== 'rdb-channel');

export async function readFingerprint(connection: Connection): Promise<ServerFingerprint> {
  const [info, stamp] = await inOneWrite(connection, () => [
    connection.info('server', 'replication', 'stats', 'commandstats'),
    readStamp(connection),
  ]);
  const callsOf = (commands: string[]) => commands.map((command) => fieldsOf(info[`cmdstat_${command}`]).calls ?? 0);
  return {
    identity: [info.run_id, info.role, ...callsOf(FLUSH_COMMANDS), ...callsOf(ROLE_COMMANDS), stamp].join(' '),
    evictedKeys: Number(info.evicted_keys),
    replicas: replicasOf(info).length,
    expiredFields: Number(info.expired_subkeys ?? info.expired_fields ?? 0),
  };
}
