// What a server's INFO says of it.
import { exists, hasFlag } from '@ioredis/commands';
import { total } from '../model/figures.ts';
import type { Observation, ReplicationState, Vitals } from '../model/servers.ts';
import { type Connection, type Info, keyCount, parseInfo, ReplyError } from './connection.ts';
import { replicasOf } from './fingerprint.ts';
import { startedAsReplica } from './server-settings.ts';
import { useCountsOf } from './use-counts.ts';

// INFO has some 150 fields. With 1,000 nodes a second, reading only these is most of what keeps the checks cheap.
const WANTED = new RegExp(
  `^(${[
    'redis_version|valkey_version|run_id|uptime_in_seconds',
    'role|master_host|master_port|master_link_status|master_link_down_since_seconds|master_sync_in_progress',
    'master_replid2?|master_repl_offset|second_repl_offset|slave\\d+',
    'aof_enabled|rdb_last_load_keys_loaded|rdb_last_bgsave_status|aof_last_write_status',
    'min_slaves_good_slaves',
    'used_memory|maxmemory|total_commands_processed|db\\d+',
    'config_file|cmdstat_psync|cmdstat_acl\\|save|cmdstat_config\\|rewrite',
  ].join('|')}):(.*)$`,
  'gm',
);
const SECTIONS = ['server', 'memory', 'persistence', 'stats', 'replication', 'keyspace'];
const CALLS = /^cmdstat_([^|:]+):calls=(\d+)/gm;
const JUST_STARTED_SECONDS = 60;
/** A script with this header is refused wherever a write would be, although it writes nothing. */
export const WOULD_WRITE = '#!lua\nreturn 1';

/** A command that the table lacks, such as that of a module, is taken for a write. */
const mayWrite = (command: string) => !exists(command) || hasFlag(command, 'write');

function wantedFieldsOf(text: string): Info {
  const info: Info = {};
  for (const [, field, value] of text.matchAll(WANTED)) info[field!] = value;
  return info;
}

function replicationOf(info: Info): ReplicationState {
  const offsets = replicasOf(info).flatMap(({ state, offset }) => (state === 'online' ? Number(offset) : []));
  return {
    id: info.master_replid!,
    offset: Number(info.master_repl_offset),
    promotedAt: Number(info.second_repl_offset) - 1,
    isConnected: info.master_link_status === 'up',
    disconnectedForMs: 1000 * Number(info.master_link_down_since_seconds ?? 0),
    isCopying: info.master_sync_in_progress === '1',
    acknowledged: offsets,
  };
}

/** Whether writes are refused depends on several settings, so a server that has cause to refuse them is asked. */
async function readWriteRefusal(admin: Connection, info: Info): Promise<Vitals['refusesWrites']> {
  const isFull = Number(info.maxmemory) > 0 && Number(info.used_memory) >= Number(info.maxmemory);
  if (!isFull && info.rdb_last_bgsave_status !== 'err' && info.aof_last_write_status !== 'err') return undefined;
  try {
    await admin.call('EVAL', WOULD_WRITE, 0);
  } catch (error) {
    if (!(error instanceof ReplyError)) throw error;
    if (error.reply.startsWith('MISCONF')) return 'disk';
    if (error.reply.startsWith('OOM')) return 'memory';
  }
}

export const readReplication = async (admin: Connection): Promise<ReplicationState> =>
  replicationOf(wantedFieldsOf(await admin.call('INFO', 'replication')));

/** `writes`, `startedAsReplica` and `countUse` are right only with the section `commandstats`. */
export async function readVitals(
  admin: Connection,
  listed: readonly number[],
  ...moreSections: string[]
): Promise<Vitals & Pick<Observation, 'writes' | 'startedAsReplica' | 'countUse'>> {
  const start = performance.now();
  const ownCalls = { ...admin.ownCalls };
  const text = await admin.call('INFO', ...SECTIONS, ...moreSections);
  const latencyMs = performance.now() - start;
  const info = wantedFieldsOf(text);
  const loadedNothing = info.rdb_last_load_keys_loaded === '0' && info.aof_enabled === '0';
  return {
    runId: info.run_id!,
    promotionId: info.master_replid2?.replace(/^0+$/, '') ?? '',
    replicaOf: info.role === 'master' ? undefined : `${info.master_host}:${info.master_port}`,
    replication: replicationOf(info),
    keys: keyCount(info, listed),
    justStartedEmpty: loadedNothing && Number(info.uptime_in_seconds) < JUST_STARTED_SECONDS,
    refusesWrites: await readWriteRefusal(admin, info),
    writes: total(Array.from(text.matchAll(CALLS), ([, command, calls]) => (mayWrite(command!) ? Number(calls) : 0))),
    startedAsReplica: info.role !== 'master' && startedAsReplica(text),
    countUse: () => useCountsOf(parseInfo(text), ownCalls),
    latencyMs,
    info,
  };
}
