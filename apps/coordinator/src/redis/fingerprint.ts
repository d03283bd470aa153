import { type Connection, fieldsOf, type Info } from './connection.ts';

const FLUSH_COMMANDS = ['flushall', 'flushdb', 'swapdb'];
const ROLE_COMMANDS = ['replicaof', 'slaveof', 'failover'];

/** What a server's INFO says of the history of its data. */
export interface ServerFingerprint {
  /**
   * Changes whenever the server may have lost keys: after a restart, a flush or a spell as a replica. It leaves out the
   * replication id, which also changes when a first replica attaches.
   */
  identity: string;
  /** The identity as release 0.1.0 stored it in an unfinished migration. */
  formerIdentity: string;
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
  const info = await connection.info('server', 'replication', 'stats', 'commandstats');
  const callsOf = (commands: string[]) => commands.map((command) => fieldsOf(info[`cmdstat_${command}`]).calls ?? 0);
  return {
    identity: [info.run_id, info.role, ...callsOf(FLUSH_COMMANDS), ...callsOf(ROLE_COMMANDS)].join(' '),
    formerIdentity: [info.run_id, info.role, info.master_replid, ...callsOf(FLUSH_COMMANDS)].join(' '),
    evictedKeys: Number(info.evicted_keys),
    replicas: replicasOf(info).length,
    expiredFields: Number(info.expired_subkeys ?? info.expired_fields ?? 0),
  };
}

/** Whether a server still has all the data that it had when it showed `identity`. */
export const hasIdentity = (fingerprint: ServerFingerprint, identity: string): boolean =>
  identity === fingerprint.identity || identity === fingerprint.formerIdentity;
