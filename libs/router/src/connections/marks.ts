import { randomBytes } from 'node:crypto';
import { MARKS_KEY } from '@slotwise/protocol/wire';
import { ignore } from '../errors.ts';
import { bookkeeping, type Call } from './call.ts';

/** The marks of connections that never closed properly are deleted after this long, or when there are too many. */
const KEPT_SECONDS = 24 * 60 * 60;
const MOST_KEPT = 50_000;

// A full server refuses ZADD but runs LPOP, so only a script with this flag is sure to run wherever a write does.
const MARK = `#!lua flags=allow-oom\nredis.call('zadd','${MARKS_KEY}',ARGV[1],ARGV[2])`;
const FIRST_MARK = `${MARK}
for at = 3, #ARGV do redis.call('zrem', '${MARKS_KEY}', ARGV[at]) end
redis.call('zremrangebyscore', '${MARKS_KEY}', 0, (redis.call('time')[1] - ${KEPT_SECONDS}) .. '000000')
redis.call('zremrangebyrank', '${MARKS_KEY}', 0, ${-MOST_KEPT - 1})`;

/** The calls that left in one write. Its mark was `begin` before they ran, and `begin + 1` afterwards. */
export interface Batch {
  begin: number;
  /** Whether the server ran the first mark. It is undefined until the reply has come. */
  hasBegun: boolean | undefined;
}

/** Whether a server's data has the whole of a batch, or none of it. */
export type Presence = 'present' | 'absent' | 'unknown';

/**
 * One connection's mark: a number in the server's data that rises before and after each batch of writes. It replicates
 * in order with those writes, so the mark that a new primary has tells which of them it has. The number is close to the
 * time in microseconds, by which old marks are found, but only its order is relied on.
 */
export class Marks {
  readonly id = randomBytes(12).toString('base64url');
  #latest = 0;
  #isRefusing = false;

  /** Makes the mark, and deletes those with the `spent` ids. */
  first(spent: string[]): Call {
    return this.#mark(FIRST_MARK, this.#advance(), ignore, spent);
  }

  /** Starts a batch, and returns it with the calls that go before and after it. */
  surround(): { batch: Batch; before: Call; after: Call } {
    const batch: Batch = { begin: this.#advance(), hasBegun: undefined };
    const before = this.#mark(MARK, batch.begin, (hasRun) => (batch.hasBegun = hasRun));
    return { batch, before, after: this.#mark(MARK, ++this.#latest, ignore) };
  }

  removal(): Call {
    return bookkeeping(['zrem', MARKS_KEY, this.id], ignore, ignore);
  }

  /** Judges a batch by the mark that a server has, which is undefined if it has none. */
  presenceOf(batch: Batch | undefined, mark: number | undefined): Presence {
    if (batch === undefined || mark === undefined) return 'unknown';
    if (mark > batch.begin) return 'present';
    // Writes may have run after a mark that was refused.
    return mark < batch.begin && (batch.hasBegun ?? !this.#isRefusing) ? 'absent' : 'unknown';
  }

  #advance(): number {
    return (this.#latest = Math.max(this.#latest + 1, Date.now() * 1000));
  }

  #mark(script: string, value: number, onReply: (hasRun: boolean) => void, more: string[] = []): Call {
    const note = (hasRun: boolean) => {
      this.#isRefusing = !hasRun;
      onReply(hasRun);
    };
    return bookkeeping(
      ['eval', script, '0', String(value), this.id, ...more],
      () => note(true),
      () => note(false),
    );
  }
}
