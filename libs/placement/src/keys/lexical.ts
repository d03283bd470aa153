import { SLOT_COUNT } from '../table/slot-table.ts';
import { byHashTag, type BytesToSlot } from './hash-tag.ts';
import { compareBytes, encodeKey } from './key-bytes.ts';

/**
 * N split points cut the keys into N + 1 intervals. These are spaced evenly over the slots, so that a strategy which
 * shares out the slots also shares out a handful of intervals.
 */
export const slotOfInterval = (interval: number, splitCount: number): number =>
  Math.floor((interval * SLOT_COUNT) / (splitCount + 1));

/** The first interval at or after a slot. */
export const intervalFromSlot = (slot: number, splitCount: number): number =>
  Math.ceil((slot * (splitCount + 1)) / SLOT_COUNT);

/** Counts the split points that are at or below a key, which is the key's interval. */
export function intervalFinder(splits: readonly string[]): BytesToSlot {
  const points = splits.map(encodeKey);
  return (bytes, start, end) => {
    let low = 0;
    let high = points.length;
    while (low < high) {
      const middle = (low + high) >>> 1;
      if (compareBytes(bytes, start, end, points[middle]!) >= 0) low = middle + 1;
      else high = middle;
    }
    return low;
  };
}

export function lexicalSlots(splits: readonly string[]): BytesToSlot {
  const intervalOf = intervalFinder(splits);
  return (bytes, start, end) => slotOfInterval(byHashTag(bytes, start, end, intervalOf), splits.length);
}

/** Orders text as its UTF-8 bytes are ordered. UTF-16 differs only in putting surrogates below U+E000. */
export function compareText(a: string, b: string): number {
  const shared = Math.min(a.length, b.length);
  const rank = (code: number) => (code >= 0xd800 && code < 0xe000 ? code + 0x10000 : code);
  for (let i = 0; i < shared; i++) {
    if (a.charCodeAt(i) !== b.charCodeAt(i)) return rank(a.charCodeAt(i)) - rank(b.charCodeAt(i));
  }
  return a.length - b.length;
}

/** Split points that give each interval an equal part of a sample of keys. */
export function splitsFromSample(keys: readonly string[]): string[] {
  const sorted = keys.map((key) => /^[^{]*\{([^}]+)\}/.exec(key)?.[1] ?? key).sort(compareText);
  const intervals = Math.min(sorted.length, SLOT_COUNT);
  const splits = new Set<string>();
  for (let i = 1; i < intervals; i++) splits.add(sorted[Math.floor((i * sorted.length) / intervals)]!);
  // The lowest key needs no split point below it.
  splits.delete(sorted[0]!);
  return [...splits];
}
