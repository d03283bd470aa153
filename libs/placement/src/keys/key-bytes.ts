/** A string stands for its UTF-8 bytes. */
export type Key = string | Uint8Array;

const SCRATCH_BYTES = 256;
const utf8 = /* @__PURE__ */ new TextEncoder();
const scratch = /* @__PURE__ */ new Uint8Array(SCRATCH_BYTES);
const views = /* @__PURE__ */ Array.from({ length: SCRATCH_BYTES + 1 }, (_, length) => scratch.subarray(0, length));

export const encodeKey = (key: Key): Uint8Array => (typeof key === 'string' ? utf8.encode(key) : key);

/** A key's bytes, valid only until the next call: ordinary keys share one buffer, so that lookups allocate nothing. */
export function borrowBytes(key: Key): Uint8Array {
  if (typeof key !== 'string') return key;
  const { length } = key;
  if (length > SCRATCH_BYTES) return utf8.encode(key);
  let copied = 0;
  while (copied < length && (scratch[copied] = key.charCodeAt(copied)) < 0x80) copied++;
  if (copied === length) return views[length]!;
  const { read, written } = utf8.encodeInto(key, scratch);
  return read === length ? views[written]! : utf8.encode(key);
}

/** Compares `bytes[start..end)` with all of `other`, as memcmp does. */
export function compareBytes(bytes: Uint8Array, start: number, end: number, other: Uint8Array): number {
  const shared = Math.min(end - start, other.length);
  for (let i = 0; i < shared; i++) {
    const difference = bytes[start + i]! - other[i]!;
    if (difference !== 0) return difference;
  }
  return end - start - other.length;
}
