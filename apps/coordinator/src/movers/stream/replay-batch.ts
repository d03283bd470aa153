import { CommandBuffer } from '@slotwise/resp';
import { type Connection, ReplyError } from '../../redis/connection.ts';
import { type DbKey, idOf } from '../../redis/db-key.ts';
import { errorIn, startsOfReplies } from '../../redis/replies.ts';

const ONE = '1'.charCodeAt(0);

/** One write of the source's, as far as it concerns one target. */
export interface Write {
  name: string;
  /** They are all in one database. */
  keys: DbKey[];
  slots: number[];
  /** The command to send, or nothing if its keys need a new copy in place of it. */
  encoded: Buffer | undefined;
  /** Whether its outcome depends on what the keys held, so that the target is asked whether they exist. */
  readsKeys: boolean;
  keyExpiry: number;
  fieldExpiry: number;
}

export interface Outcome {
  write: Write;
  hasFailed: boolean;
  /** For each key, whether this write was the first of its batch to find it missing. Empty unless the write `readsKeys`. */
  missing: boolean[];
}

/** These say that the node takes no writes. Any other error is about a command and its keys. */
const TAKES_NO_WRITES = /^(OOM|NOPERM|READONLY|LOADING|BUSY |MISCONF|NOREPLICAS|MASTERDOWN|EXECABORT .* because of:)/;

/**
 * Runs writes on their target as one transaction, inside which no key expires or is evicted. So the target is asked only
 * once whether a key exists. Gives each write's outcome, and the target's time. The transaction selects the
 * writes' databases itself, which saves a round trip for each, so the target must be known to have them.
 */
export async function applyWrites(target: Connection, writes: Write[]): Promise<{ outcomes: Outcome[]; time: number }> {
  const commands = new CommandBuffer().command(['MULTI']);
  let count = 0;
  let selected = target.db;
  const select = (db: number) => {
    if (db === selected) return;
    commands.command(['SELECT', (selected = db)]);
    count++;
  };
  const asked = new Set<string>();
  /** Gives the position of the answer among the results, or -1 if it was asked before. */
  const ask = (key: DbKey): number => {
    if (asked.size === asked.add(idOf(key)).size) return -1;
    commands.command(['EXISTS', key.name]);
    return count++;
  };
  const places = writes.map(({ keys, encoded, readsKeys }) => {
    if (encoded === undefined) return undefined;
    select(keys[0]!.db);
    const questions = readsKeys ? keys.map(ask) : [];
    commands.append(encoded);
    return { questions, result: count++ };
  });
  select(target.db);

  const replies = await target.send(commands.command(['TIME']).command(['EXEC']).lend(), count + 3);
  commands.release();
  const executed = startsOfReplies(replies).at(-1)!;
  const wasRefused = errorIn(replies, executed) !== undefined;
  const results = startsOfReplies(replies, wasRefused ? 0 : replies.indexOf('\n', executed) + 1);
  for (const start of results) {
    const error = errorIn(replies, start);
    if (error && TAKES_NO_WRITES.test(error)) {
      throw new ReplyError('node-unsupported', `Node ${target.node} refused a write: ${error}`, error);
    }
  }

  const isMissing = (question: number) => question >= 0 && replies[results[question]! + 1] !== ONE;
  const outcomes = writes.map((write, at) => {
    const place = places[at];
    if (wasRefused || !place) return { write, hasFailed: true, missing: [] };
    const hasFailed = errorIn(replies, results[place.result]) !== undefined;
    return { write, hasFailed, missing: place.questions.map(isMissing) };
  });
  const [, , seconds, , microseconds] = wasRefused ? [] : replies.toString('latin1', results.at(-1)).split('\r\n');
  return { outcomes, time: 1000 * Number(seconds) + Number(microseconds) / 1000 };
}
