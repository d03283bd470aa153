import { databasesOf, type KeyMapping } from '@slotwise/placement';
import { SlotwiseError } from '@slotwise/protocol';
import { type DatabaseKeys, keysIn } from '../model/databases.ts';
import { assertOurs } from '../model/identity.ts';
import type { MapHead } from '../model/servers.ts';
import type { Connection, Info } from './connection.ts';
import { assertHasDatabases, countDataKeys } from './databases.ts';
import { assertRights, withRules } from './rights.ts';
import { readMapHead } from './stored-map.ts';

export interface Inspection {
  runId: string;
  head: MapHead | undefined;
  info: Info;
  /** In the listed databases, without ours. */
  keys: number;
  /** Every database that has keys other than ours, listed or not. */
  databases: DatabaseKeys[];
}

/**
 * Looks at a server without changing it, and throws unless it can be a node of this cluster, or of a new one. The record
 * is asked for after the server's map has been read, since an earlier one would take a map made meanwhile for a lost one.
 */
export async function inspect(
  admin: Connection,
  latestRecord?: () => { id: string; version: number; keyMapping?: KeyMapping } | undefined,
  { mayBeReplica = false, listed = databasesOf(latestRecord?.()?.keyMapping ?? {}) } = {},
): Promise<Inspection> {
  const info = await admin.info().catch((error) => Promise.reject(withRules(error)));
  const unfit = (why: string) => new SlotwiseError('node-unsupported', `Node ${admin.node} ${why}.`);
  const mode = info.redis_mode ?? info.server_mode;
  if (mode !== 'standalone') throw unfit(`runs in ${mode} mode, and Slotwise shards plain standalone servers`);
  if (parseInt(info.redis_version!) < 7)
    throw unfit(`runs Redis ${info.redis_version}, and Slotwise needs 7.0 or later`);
  if (info.role !== 'master' && !mayBeReplica)
    throw unfit(`is a replica of ${info.master_host}:${info.master_port}; give the primary`);
  // Until it has loaded them, a server reports too few keys and no AOF.
  if (info.loading === '1')
    throw new SlotwiseError('node-unreachable', `Node ${admin.node} is still loading its data.`);
  await assertRights(admin);
  const head = await readMapHead(admin);
  assertOurs(admin.node, head, latestRecord?.());
  await assertHasDatabases(admin, listed);
  const databases = await countDataKeys(admin, info, listed);
  return { runId: info.run_id!, head, info, keys: keysIn(databases, listed), databases };
}
