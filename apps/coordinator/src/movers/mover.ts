import type { DbKey } from '../redis/db-key.ts';
import type { Transfer } from './transfer.ts';

/**
 * Brings one source's moving keys to their targets and keeps them up to date. Freezing, committing and cleaning up are
 * the same for every mover, and are done by the steps that call it.
 */
export interface Mover {
  readonly transfer: Transfer;

  /** Copies every key once, and records the source's writes from before that begins until `close`. */
  copy(): Promise<void>;

  /** Sends what has changed in these slots so far. Big keys that need a new copy are only listed in `transfer.bigKeys`. */
  catchUp(slots: readonly number[]): Promise<void>;

  /** Copies the listed big keys of these slots. One that is written on the way has to be copied again. */
  copyBigKeys(slots: readonly number[]): Promise<void>;

  /** Runs `read`, which looks at these keys on both ends, and tells which of them may rightly have differed. */
  findUnsettled(keys: readonly DbKey[], read: () => Promise<void>): Promise<(key: DbKey) => boolean>;

  /**
   * Makes the targets' copies of frozen slots exact, and gives the slots that are not ready because a big key needs a
   * new copy. Such keys are copied too if the slots are frozen `alone`, for as long as `isFrozen` holds.
   */
  drain(slots: readonly number[], alone: boolean, isFrozen: () => boolean): Promise<Set<number>>;

  /** Is told, after each freeze, which slots changed owner. The mover never writes to those again. */
  endFreeze(committed: readonly number[]): void;

  /** Stops recording, and gives the keys that changed on the source after their slot was drained. */
  close(): Promise<DbKey[]>;
}
