import { poll, sleep } from '../../model/runtime.ts';
import { systemRuntime } from '../../model/system-runtime.ts';
import { type Connection, type Info, ReplyError } from '../../redis/connection.ts';
import { replicasOf } from '../../redis/fingerprint.ts';
import { writeMarker } from '../../redis/marker.ts';
import { readDurability } from '../../redis/persistence.ts';
import { nodeOf } from '../../model/cluster.ts';
import type { AttemptWorkers } from '../attempt-workers.ts';
import { FatalError } from '../../model/migration-states.ts';

const REPLICA_WAIT_SECONDS = 60;
/** Under `appendfsync everysec`, a sync that covers a write begins within a second and a tick of it. */
const EVERYSEC_MS = 1200;

export class NotDurableError extends FatalError {}

/** Waits until what a `store` target now holds is on its replicas, and on its disk unless it is known to use none. */
export async function persist(workers: AttemptWorkers, target: string, sources: string[] = []): Promise<void> {
  const { cluster, progress } = workers.job;
  if (cluster.purpose === 'cache') return;
  const waiting = (reason: string, wait: Promise<void>) => {
    progress.enter('persist', sources);
    return progress.waiting(reason, wait);
  };
  const first = await workers.firstFingerprint(target);
  const { connection } = await workers.workerOf(target);
  const { disk, fsync, ...now } = await readDurability(connection, await connection.info('replication', 'persistence'));
  // A replica that has dropped off, as the copy itself can make it do, may yet be promoted.
  const replicas = Math.max(first.replicas, now.replicas);
  if (nodeOf(cluster, target).replicas) {
    await waiting(`the replicas of node ${target}`, replicateToManaged(workers, connection));
  } else if (replicas > 0)
    await waiting(
      `the replicas of node ${target}`,
      replicate(connection, () => replicas),
    );
  // A replica that was promoted before this attempt is not counted above, has none of the copy, and is about to become the node.
  await workers.job.confirmPrimary(target);

  const onDisk = (wait: Promise<void>) => waiting(`node ${target} to write the copy to its disk`, wait);
  // `always` has synced before it answers, and `no` leaves syncing to the system by the operator's choice.
  if (disk === 'log' && fsync !== 'always' && fsync !== 'no') await onDisk(syncLog(connection));
  if (disk === 'snapshots' || disk === 'unknown') await onDisk(snapshot(connection));
}

/** Waits for each managed replica that is up to be in sync, and then to have the copy. One that is down cannot be promoted. */
async function replicateToManaged(workers: AttemptWorkers, connection: Connection): Promise<void> {
  const { node } = connection;
  const living = () => workers.job.livingReplicasOf(node);
  const polling = { everyMs: 20, forMs: 1000 * REPLICA_WAIT_SECONDS, signal: workers.signal };
  if (!(await poll(systemRuntime, polling, () => living().every(({ link }) => link?.inSync))))
    throw new NotDurableError(`The replicas of node ${node} were not in sync after ${REPLICA_WAIT_SECONDS} s.`);
  await replicate(connection, () => living().filter(({ link }) => link).length);
}

async function replicate(connection: Connection, replicas: () => number): Promise<void> {
  const written = Number((await connection.info('replication')).master_repl_offset);
  // WAIT covers only what its own connection wrote.
  await writeMarker(connection, 'replicated');
  const hasCopy = async () => {
    // WAIT asks for acknowledgements, but also counts those of tools that only pose as replicas.
    await connection.call('WAIT', replicas(), 1000);
    const upToDate = replicasOf(await connection.info('replication')).filter(({ offset }) => Number(offset) > written);
    return upToDate.length >= replicas();
  };
  if (await poll(systemRuntime, { everyMs: 5, forMs: 1000 * REPLICA_WAIT_SECONDS }, hasCopy)) return;
  throw new NotDurableError(
    `The replicas of node ${connection.node} did not take the copy in ${REPLICA_WAIT_SECONDS} s.`,
  );
}

async function until(connection: Connection, condition: (info: Info) => boolean): Promise<Info> {
  let info: Info;
  await poll(systemRuntime, { everyMs: 5, upToMs: 200 }, async () =>
    condition((info = await connection.info('persistence'))),
  );
  return info!;
}

const noChild = (info: Info) => info.rdb_bgsave_in_progress === '0' && info.aof_rewrite_in_progress === '0';

async function syncLog(connection: Connection): Promise<void> {
  const synced = (info: Info) => noChild(info) && Number(info.aof_pending_bio_fsync ?? 0) === 0;
  await until(connection, synced);
  await sleep(systemRuntime, EVERYSEC_MS);
  assertSaved(connection, (await until(connection, synced)).aof_last_write_status);
}

async function snapshot(connection: Connection): Promise<void> {
  // A snapshot that is under way began before the last of the copy arrived.
  for (let started = false; !started;) {
    await until(connection, noChild);
    started = await connection.call('BGSAVE').then(
      () => true,
      (error) => {
        if (!(error instanceof ReplyError)) throw error;
        if (/in progress|child process/.test(error.reply)) return false;
        throw new NotDurableError(error.message);
      },
    );
  }
  assertSaved(connection, (await until(connection, noChild)).rdb_last_bgsave_status);
}

function assertSaved({ node }: Connection, status: string | undefined): void {
  if (status !== 'ok') throw new NotDurableError(`Node ${node} could not write the copy to its disk. See its log.`);
}
