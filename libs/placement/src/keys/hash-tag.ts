export const OPEN_BRACE = 0x7b;
const CLOSE_BRACE = 0x7d;

export type BytesToSlot = (bytes: Uint8Array, start: number, end: number) => number;

/**
 * Calls `onTag` with a key's hash tag, or `onKey` with the whole key where it has none. As in Redis, the tag lies
 * between the first `{` and the first `}` after it, and an empty one does not count.
 */
export function byHashTag<T>(
  bytes: Uint8Array,
  start: number,
  end: number,
  onTag: (bytes: Uint8Array, start: number, end: number) => T,
  onKey = onTag,
  opener = OPEN_BRACE,
  closer = CLOSE_BRACE,
): T {
  let open = start;
  while (open < end && bytes[open] !== opener) open++;
  let close = open + 1;
  while (close < end && bytes[close] !== closer) close++;
  return close < end && close > open + 1 ? onTag(bytes, open + 1, close) : onKey(bytes, start, end);
}
