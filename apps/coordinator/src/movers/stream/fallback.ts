import { messageOf } from '@slotwise/protocol';
import { decideAfterStreamFailure } from '../../decide/stream-failure.ts';
import { FatalError } from '../../model/migration-states.ts';
import { LinkBrokenError, SnapshotRefusedError } from '../../redis/replication-link.ts';
import { CorruptDataError, ModuleValueError, UnknownFormatError, UnsupportedValueError } from '../rdb/errors.ts';
import type { Transfer } from '../transfer.ts';
import { SpoolFullError } from '../spool.ts';

/** The stream cannot serve this source. The message says why, as a sentence about the source. */
export class ScanInsteadError extends Error {}

const KINDS = [
  [UnsupportedValueError, 'unsupported'],
  [ScanInsteadError, 'unfit'],
  [ModuleValueError, 'module'],
  [SnapshotRefusedError, 'refused'],
  [UnknownFormatError, 'unknown-format'],
  [SpoolFullError, 'spool-full'],
  [CorruptDataError, 'corrupt'],
  [LinkBrokenError, 'link-broken'],
] as const;

/** Gives the error that ends the attempt, and notes which mover the source is to get in the next. */
export async function judgeFailure({ workers, source, node }: Transfer, error: unknown): Promise<unknown> {
  const { job } = workers;
  const kind = KINDS.find(([type]) => error instanceof type)?.[1];
  if (workers.signal.aborted || !kind) return error;
  const { failedStreams } = job.lessons;
  const answers = kind !== 'link-broken' || (await source.connection.call('PING').then(Boolean, () => false));
  const { next, reason, counts } = decideAfterStreamFailure({
    node,
    kind,
    cause: messageOf(error),
    isPaused: job.view.state === 'paused',
    hasFailedBefore: failedStreams.has(node),
    answers,
  });
  if (counts) failedStreams.add(node);
  if (next === 'fail') return new FatalError(reason);
  if (next === 'stream') return new Error(reason);
  job.progress.show(node, { mover: 'scan', moverReason: reason });
  return new Error(`Node ${node} will be scanned. ${reason}`);
}
