import { messageOf } from '@slotwise/protocol';
import { HAS_MODULE_KEYS } from '../../decide/mover.ts';
import { FatalError } from '../../model/migration-states.ts';
import { LinkBrokenError, SnapshotRefusedError } from '../../redis/replication-link.ts';
import { CorruptDataError, ModuleValueError, UnknownFormatError, UnsupportedValueError } from '../rdb/errors.ts';
import type { Transfer } from '../transfer.ts';
import { SpoolFullError } from '../spool.ts';

/** The stream cannot serve this source. The message says why, as a sentence about the source. */
export class ScanInsteadError extends Error {}

/** Gives the error that ends the attempt, and leaves the source to the scan if the stream would only fail again. */
export async function judgeFailure({ workers, source, node }: Transfer, error: unknown): Promise<unknown> {
  const { job } = workers;
  const cause = messageOf(error);
  const scanInstead = (reason: string) => {
    job.progress.show(node, { mover: 'scan', moverReason: reason });
    return new Error(`Node ${node} will be scanned. ${reason}`);
  };
  const { failedStreams } = job.lessons;
  const isRepeated = () => failedStreams.size === failedStreams.add(node).size;

  if (workers.signal.aborted) return error;
  if (error instanceof UnsupportedValueError) return new FatalError(cause);
  if (error instanceof ScanInsteadError) return scanInstead(cause);
  if (error instanceof ModuleValueError) return scanInstead(HAS_MODULE_KEYS);
  if (error instanceof SnapshotRefusedError) return scanInstead(`It gave no snapshot: ${cause}.`);
  if (error instanceof UnknownFormatError) return scanInstead(`Its snapshot cannot be read: ${cause}.`);
  if (error instanceof SpoolFullError) {
    const reason = `The spool is full: ${cause}.`;
    // During a pause, writes pile up however fast the targets are.
    return job.view.state === 'paused' ? new Error(reason) : scanInstead(reason);
  }
  if (error instanceof CorruptDataError) {
    const reason = `The snapshot of node ${node} is corrupt: ${cause}.`;
    return isRepeated() ? scanInstead(reason) : new Error(reason);
  }
  if (!(error instanceof LinkBrokenError)) return error;
  // A link that broke along with all other connections tells nothing about the stream.
  const answers = await source.connection.call('PING').then(Boolean, () => false);
  return answers && isRepeated() ? scanInstead(cause) : error;
}
