import { randomInt } from 'node:crypto';
import { LRUCache } from 'lru-cache';

/** Clients parse SCAN's cursor as a number, so they are given short ones that stand for the router's long ones. */
export interface ScanCursors {
  shorten(cursor: string): Promise<string>;
  /** Undefined for a cursor that was never given, or has been forgotten. */
  expand(short: string): Promise<string | undefined>;
}

export function createScanCursors(): ScanCursors {
  const cursors = new LRUCache<string, string>({
    max: 100_000,
    maxSize: 64 << 20,
    sizeCalculation: (cursor) => cursor.length,
  });
  return {
    shorten(cursor) {
      // Random, so that a cursor from another process is not taken for one of ours.
      const short = String(randomInt(1, 2 ** 48));
      cursors.set(short, cursor);
      return Promise.resolve(short);
    },
    expand: (short) => Promise.resolve(cursors.get(short)),
  };
}
