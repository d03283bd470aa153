import { type Connection, fieldsOf, type Info } from './connection.ts';
import { inOneWrite } from './one-write.ts';
import { readStamp } from './stored-map.ts';

const FLUSH_COMMANDS = ['flushall', 'flushdb', 'swapdb'];
const ROLE_COMMANDS = ['replicaof', 'slaveof', 'failover'];
/** These are the places, among an identity's words, of the number of FLUSHDBs and of the map's stamp. */
const [FLUSHDB_CALLS, STAMP] = [3, 8];

/** What a server says of the history of its data. */
export interface ServerFingerprint {
  /**
   * From this, `hasIdentity` tells later whether the server has restarted, been flushed or been a replica. It leaves out the
   * replication id, which also changes when a first replica attaches.
   */
  identity: string;
  evictedKeys: number;
  replicas: number;
  /** How many fields of hashes have expired. */
  expiredFields: number;
}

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

/**
 * Whether a server still has all the data that it had when it showed `identity`. INFO counts the FLUSHDBs of all databases
 * together, so they are excused if the map has kept its stamp. No SWAPDB is, since a second one would bring the stamp back.
 */
export function hasIdentity(fingerprint: ServerFingerprint, identity: string): boolean {
  const [then, now] = [identity.split(' '), fingerprint.identity.split(' ')];
  const hasKeptMap = Boolean(now[STAMP]) && now[STAMP] === then[STAMP];
  const isExcused = (at: number) => at === STAMP || (at === FLUSHDB_CALLS && hasKeptMap);
  return now.every((word, at) => word === then[at] || isExcused(at));
}
