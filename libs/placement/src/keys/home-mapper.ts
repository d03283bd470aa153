import type { KeyMapper } from './byte-mapper.ts';
import { crc16SlotOfBytesFrom, crc16SlotOfTextFrom, unmaskedCrc16 } from './crc16.ts';
import { parseGlob } from './glob.ts';
import { createGroupMatcher, type GroupMatcher, NO_MATCH } from './group-matcher.ts';
import { byHashTag, type BytesToSlot } from './hash-tag.ts';
import { borrowBytes, encodeKey, type Key } from './key-bytes.ts';
import type { KeyMapping } from './key-mapping.ts';

const PLAIN_PREFIX = /^[^*?[\\{]+(?=\*$)/;
/** A step gives this in place of a state if the key matches whatever follows. */
const MATCHED = ~0x10000;
const [yes, no] = [() => true, () => false];

function stepsOf({ next, columns, groupAt }: GroupMatcher): Int32Array {
  const isFinal = (state: number) => next.subarray(state, state + columns).every((each) => each === state);
  const matched = new Set([...new Set(next)].filter((state) => groupAt(state) === 0 && isFinal(state)));
  return next.map((state) => (matched.has(state) ? MATCHED : state));
}

/**
 * Makes the step that completes a pattern such as `cache:*` give the prefix's checksum, with its bits inverted. The
 * checksum goes on from there, so no byte of such a key is read twice.
 */
function addChecksums(steps: Int32Array, { next, columnOf, start, groupAt }: GroupMatcher, patterns: string[]): void {
  for (const prefix of patterns.flatMap((pattern) => PLAIN_PREFIX.exec(pattern) ?? []).map(encodeKey)) {
    let [state, step, read] = [start, 0, 0];
    // Once another pattern has matched, other keys may lead to the same state.
    while (read < prefix.length && groupAt(state) !== 0) state = next[(step = state + columnOf[prefix[read++]!]!)]!;
    if (read === prefix.length) steps[step] = ~(unmaskedCrc16(prefix, 0, read) & 0xffff);
  }
}

/** Gives a key its slot by `rule` if it has a hash tag or matches one of the patterns, and `home` otherwise. */
export function homeMapper(mapping: KeyMapping, rule: KeyMapper, patterns: string[], home: number): KeyMapper {
  const matcher = createGroupMatcher([patterns.map(parseGlob)]);
  const { columnOf, start: first, groupAt } = matcher;
  const steps = stepsOf(matcher);
  if (mapping.type === 'crc16') addChecksums(steps, matcher, patterns);
  const marks = mapping.type === 'twemproxy' ? mapping.hashTag : '{}';
  const [opener = -1, closer] = Array.from(marks ?? '', (mark) => mark.charCodeAt(0));
  const matches = (state: number) => state === MATCHED || (state !== NO_MATCH && groupAt(state) === 0);

  const slotOfBytes: BytesToSlot = (bytes, start, end) => {
    let state = first;
    let i = start;
    let mayHaveTag = false;
    while (i < end && state > NO_MATCH) {
      const byte = bytes[i++]!;
      if (byte === opener) mayHaveTag = true;
      state = steps[state + columnOf[byte]!]!;
    }
    if (state < 0 && state !== MATCHED) return crc16SlotOfBytesFrom(bytes, start, end, i, ~state);
    if (matches(state)) return rule.slotOfBytes(bytes, start, end);
    while (i < end && bytes[i] !== opener) i++;
    const hasTag = (mayHaveTag || i < end) && byHashTag(bytes, start, end, yes, no, opener, closer);
    return hasTag ? rule.slotOfBytes(bytes, start, end) : home;
  };

  const slotOfWhole = (bytes: Uint8Array) => slotOfBytes(bytes, 0, bytes.length);

  const slotOf = (key: Key) => {
    if (typeof key !== 'string') return slotOfWhole(key);
    let state = first;
    let i = 0;
    while (i < key.length && state > NO_MATCH) {
      const code = key.charCodeAt(i++);
      if (code > 0x7f) return slotOfWhole(borrowBytes(key));
      state = steps[state + columnOf[code]!]!;
    }
    if (state < 0 && state !== MATCHED) return crc16SlotOfTextFrom(key, i, ~state);
    if (matches(state)) return rule.slotOf(key);
    return marks !== undefined && key.includes(marks[0]!) ? slotOfWhole(borrowBytes(key)) : home;
  };
  return { slotOf, slotOfBytes };
}
