// A server that comes back without the cluster's map may hold an older snapshot, or be another program's altogether.
import { SlotwiseError } from '@slotwise/protocol';
import { type Connection, keyCount } from '../redis/connection.ts';
import { observerName, type User } from '../redis/users.ts';
import type { Core } from '../publish/core.ts';
import type { Cluster } from '../model/records.ts';
import { holdsOfStrays } from '../services/strays/find.ts';

const JUST_STARTED_SECONDS = 60;

/** A `store` serves such a server, and keeps for an operator's word the keys that it would have purged. */
export async function holdUnknownKeys({ publisher }: Core, name: string, admin: Connection): Promise<void> {
  const reason = "The node came back with these keys and without the cluster's map.";
  const found = await holdsOfStrays(publisher.current(name), admin, reason);
  if (found.length === 0) return;
  publisher.amend(name, (cluster) => ({
    ...cluster,
    holds: [...cluster.holds.filter((hold) => hold.node !== admin.node || hold.reason !== reason), ...found],
  }));
}

/** A `cache` can serve it only after emptying it, so this throws if its keys may be somebody else's. */
export async function assertNoUnknownKeys(cluster: Cluster, admin: Connection, users: User[]): Promise<void> {
  // Its map was evicted.
  if (users.some(({ name }) => name === observerName(cluster.id))) return;
  const info = await admin.info('server', 'persistence', 'keyspace');
  // It started empty, and programs without the SDK reached it first.
  const startedEmpty = info.rdb_last_load_keys_loaded === '0' && info.aof_enabled === '0';
  if (keyCount(info) === 0 || (startedEmpty && Number(info.uptime_in_seconds) < JUST_STARTED_SECONDS)) return;
  throw new SlotwiseError(
    'node-not-empty',
    `The server at the address of node ${admin.node} holds ${keyCount(info).toLocaleString('en')} keys and no sign of cluster ${cluster.name}, so it was left untouched. Correct the address, or empty the server.`,
  );
}
