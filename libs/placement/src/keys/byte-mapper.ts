import type { BytesToSlot } from './hash-tag.ts';
import { borrowBytes, type Key } from './key-bytes.ts';

export interface KeyMapper {
  slotOf: (key: Key) => number;
  /** The slot of the key at `bytes[start..end)`. */
  slotOfBytes: BytesToSlot;
}

/** Makes a mapper of a rule that reads only bytes. */
export function mapperOf(slotOfBytes: BytesToSlot): KeyMapper {
  return {
    slotOf(key) {
      const bytes = borrowBytes(key);
      return slotOfBytes(bytes, 0, bytes.length);
    },
    slotOfBytes,
  };
}
