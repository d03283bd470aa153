import { MAP_KEY } from '@slotwise/protocol';
import type { ServerFingerprint } from '../model/fingerprint.ts';
import { wasFlushed } from '../model/position.ts';
import { type Connection, fieldsOf, type Info } from './connection.ts';
import { MAP_HEAD_END } from './key-list.ts';
import { inOneWrite } from './one-write.ts';
import { readOwnKeys } from './stamps.ts';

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

/** A text that stays the same for as long as database 0 keeps its map, or nothing if it has no map now. */
async function readStamp(admin: Connection): Promise<string | undefined> {
  const start = await admin.call('GETRANGE', MAP_KEY, 0, MAP_HEAD_END);
  return start === '' ? undefined : (/,"stamp":"(\w+)"/.exec(start)?.[1] ?? 'unstamped');
}

export async function readFingerprint(connection: Connection): Promise<ServerFingerprint> {
  const [info, mapStamp, { others }] = await inOneWrite(connection, () => [
    connection.info('server', 'replication', 'stats', 'commandstats'),
    readStamp(connection.in(0)),
    readOwnKeys(connection.in(0)),
  ]);
  const showsFlush = mapStamp === undefined || others.some(wasFlushed);
  const stamp = showsFlush ? '' : [mapStamp, ...others.map((other) => other.stamp)].join();
  const callsOf = (commands: string[]) => commands.map((command) => fieldsOf(info[`cmdstat_${command}`]).calls ?? 0);
  return {
    identity: [info.run_id, info.role, ...callsOf(FLUSH_COMMANDS), ...callsOf(ROLE_COMMANDS), stamp].join(' '),
    showsFlush,
    evictedKeys: Number(info.evicted_keys),
    replicas: replicasOf(info).length,
    expiredFields: Number(info.expired_subkeys ?? info.expired_fields ?? 0),
  };
}
