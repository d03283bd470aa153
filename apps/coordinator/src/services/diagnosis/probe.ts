import type { Connection, Info } from '../../redis/connection.ts';
import { type MapHead, readMapHead } from '../../redis/stored-map.ts';
import { type ListedUser, listUsers } from '../../redis/users.ts';

// INFO has some 150 fields. With 1,000 nodes a second, reading only these is most of what keeps the checks cheap.
const WANTED = new RegExp(
  `^(${[
    'redis_version|valkey_version|run_id|role|master_host|master_port|slave\\d+',
    'used_memory|maxmemory|total_commands_processed|db0',
  ].join('|')}):(.*)$`,
  'gm',
);

export interface Reading {
  info: Info;
  latencyMs: number;
}

/** What Slotwise keeps on a node. */
export interface Fittings {
  head: MapHead | undefined;
  users: ListedUser[];
}

/** How many commands `readVitals` and `readFittings` add to a node's count. */
export const COMMANDS = { vitals: 1, fittings: 3 };

export async function readVitals(admin: Connection): Promise<Reading> {
  const start = performance.now();
  const text = await admin.call('INFO', 'server', 'memory', 'stats', 'replication', 'keyspace');
  const latencyMs = performance.now() - start;
  const info: Info = {};
  for (const [, field, value] of text.matchAll(WANTED)) info[field!] = value;
  return { info, latencyMs };
}

export async function readFittings(admin: Connection): Promise<Fittings> {
  const [head, users] = await Promise.all([readMapHead(admin), listUsers(admin)]);
  return { head, users };
}
