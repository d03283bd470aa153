import { encodeValue } from '@slotwise/resp';
import { type Connection, ReplyError } from '../../redis/connection.ts';
import { errorIn, splitReplies } from '../../redis/replies.ts';

const [MULTI, END] = [encodeValue(['MULTI'], 2), encodeValue(['TIME'], 2) + encodeValue(['EXEC'], 2)];
const ONE = '1'.charCodeAt(0);

/** One write of the source's, as far as it concerns one target. */
export interface Write {
  name: string;
  keys: Buffer[];
  slots: number[];
  /** The command to send, or nothing if its keys need a new copy in place of it. */
  encoded: string | undefined;
  /** Whether its outcome depends on what the keys held, so that the target is asked whether they exist. */
  readsKeys: boolean;
  keyExpiry: number;
  fieldExpiry: number;
}

export interface Outcome {
  write: Write;
  hasFailed: boolean;
  /** For each key, whether the target lacked it just before. Empty unless the write `readsKeys`. */
  missing: boolean[];
}

/**
 * Runs writes on their target as one transaction, inside which no key expires or is evicted between the question whether
 * it exists and the write. Gives each write's outcome, and the target's time.
 */
export async function applyWrites(target: Connection, writes: Write[]): Promise<{ outcomes: Outcome[]; time: number }> {
  let text = MULTI;
  let count = 3;
  for (const { keys, encoded, readsKeys } of writes) {
    if (encoded === undefined) continue;
    if (readsKeys) for (const key of keys) text += encodeValue(['EXISTS', key], 2);
    text += encoded;
    count += 1 + (readsKeys ? keys.length : 0);
  }
  const replies = splitReplies(await target.send(text + END, count));
  const executed = replies.at(-1)!;
  const wasRefused = errorIn(executed) !== undefined;
  const results = wasRefused ? [] : splitReplies(executed.subarray(executed.indexOf('\n') + 1));
  for (const error of (wasRefused ? replies : results).map(errorIn)) {
    // These say that the node takes no writes. Any other error is about a command and its keys.
    if (
      error &&
      /^(OOM|NOPERM|READONLY|LOADING|BUSY |MISCONF|NOREPLICAS|MASTERDOWN|EXECABORT .* because of:)/.test(error)
    ) {
      throw new ReplyError('node-unsupported', `Node ${target.node} refused a write: ${error}`, error);
    }
  }

  let at = 0;
  const outcomes = writes.map((write) => {
    if (wasRefused || write.encoded === undefined) return { write, hasFailed: true, missing: [] };
    const missing = write.readsKeys ? write.keys.map(() => results[at++]![1] !== ONE) : [];
    return { write, missing, hasFailed: errorIn(results[at++]!) !== undefined };
  });
  const [, , seconds, , microseconds] = results.at(-1)?.toString().split('\r\n') ?? [];
  return { outcomes, time: 1000 * Number(seconds) + Number(microseconds) / 1000 };
}
