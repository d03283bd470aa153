import type { Word } from '@slotwise/resp';

/** Takes the commands that make a key on its target. */
export interface CommandSink {
  /** The format version of the target. */
  readonly version: number;
  add(words: Word[]): void;
  /** Adds a command that is to run at the next `release`, after all that are added until then. */
  defer(words: Word[]): void;
  release(): void;
}

/** All that a snapshot or a source says of a key besides its value. */
export interface KeyHead {
  key: Buffer;
  type: number;
  expiry: number | bigint | undefined;
  /** What the source evicts by, in the words of RESTORE. */
  history: [measure: string, value: number] | undefined;
}
