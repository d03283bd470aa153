import { crc16xmodem } from 'crc';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { createKeyMapper } from './key-mapper.ts';
import { resolveKeyMapping } from './key-mapping.ts';
import { keyRangeOfSlots, slotsOfRange } from './key-ranges.ts';

const crc = (text) => crc16xmodem(Buffer.from(text)) % 16384;
const unit = fc.constantFrom(...'{}:019az', 'é', '漢', '💀', '\uffff', '\ud800', 'x'.repeat(100), '漢'.repeat(50));
const text = fc.string({ unit });

test.each([{ type: 'crc16' }, { type: 'numeric', width: 7 }, { type: 'lexical', splits: ['1', 'a', 'é', '💀'] }])(
  '$type gives a string, its bytes and a part of a buffer one slot',
  (mapping) => {
    const { slotOf, slotOfBytes } = createKeyMapper(mapping);
    const property = fc.property(text, (key) => {
      const bytes = Buffer.from(key);
      expect(slotOf(bytes)).toBe(slotOf(key));
      expect(slotOfBytes(Buffer.from(`{1${key}2}`), 2, 2 + bytes.length)).toBe(slotOf(key));
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  },
);

test('crc16 hashes the first tag, unless it is empty', () => {
  const { slotOf } = createKeyMapper();
  for (const key of ['', 'plain', '{}a}', 'a{b', 'a}b{', 'é'.repeat(500)]) expect(slotOf(key)).toBe(crc(key));
  expect(['x{t}{u}', '}{t}', 'é{t}'].map(slotOf)).toEqual([crc('t'), crc('t'), crc('t')]);
  expect(slotOf('{{t}}')).toBe(crc('{t'));
});

describe('numeric', () => {
  const mapping = { type: 'numeric', width: 100 };

  test.each([
    ['customer:1234', 12],
    ['v2:user:0250:order:9999', 2],
    ['order:9999:{300}', 3],
    ['1638400', 0],
    ['a::700:', 7],
    ['order:9999:{ada}', crc('ada')],
    ['user12', crc('user12')],
    ['a:-5', crc('a:-5')],
  ])('%s is in slot %i', (key, slot) => expect(createKeyMapper(mapping).slotOf(key)).toBe(slot));

  test('ids of any length are exact', () => {
    const width = fc.oneof(fc.integer({ min: 1, max: 1000 }), fc.integer({ min: 1, max: 9e14 }));
    const id = fc.oneof(fc.bigInt(0n, 10n ** 15n), fc.bigInt(0n, 10n ** 30n));
    const property = fc.property(width, id, (width, id) => {
      const slot = Number((id / BigInt(width)) % 16384n);
      expect(createKeyMapper({ type: 'numeric', width }).slotOf(`k:${id}`)).toBe(slot);
    });
    fc.assert(property, { seed: 1, numRuns: 1000 });
  });

  test('the width is the least at which the highest id does not wrap', () => {
    const widths = [1, 16383, 16384, 2_000_000].map((maxId) => resolveKeyMapping({ type: 'numeric', maxId }).width);
    expect(widths).toEqual([1, 1, 2, 123]);
  });

  test('a range of ids gives its slots in order, around the wrap and each once', () => {
    expect(slotsOfRange(mapping, 150, 300)).toEqual([1, 2, 3]);
    expect(slotsOfRange(mapping, 1_638_399n, '1,638,400')).toEqual([16383, 0]);
    expect(slotsOfRange(mapping, 150, 120)).toEqual([]);
    expect(new Set(slotsOfRange(mapping, 500, 1e12)).size).toBe(16384);
    expect(keyRangeOfSlots(mapping, 1, 4)).toEqual({ from: 100, to: 400 });
    expect(keyRangeOfSlots({ type: 'numeric', width: 9e14 }, 16383, 16384)).toEqual({ from: '14744700000000000000' });
  });
});

describe('lexical', () => {
  test('slots follow the order of bytes', () => {
    const plain = text.filter((key) => !key.includes('{'));
    const splits = fc.array(plain.filter(Boolean), { minLength: 1 });
    const property = fc.property(splits, plain, plain, (splits, a, b) => {
      const mapping = resolveKeyMapping({ type: 'lexical', splits: splits.map((split) => split.toWellFormed()) });
      const [low, high] = [a, b].map((key) => Buffer.from(key)).sort(Buffer.compare);
      const { slotOf } = createKeyMapper(mapping);
      const parted = splits.some(
        (split) => low.compare(Buffer.from(split)) < 0 && high.compare(Buffer.from(split)) >= 0,
      );
      expect(Math.sign(slotOf(high) - slotOf(low))).toBe(parted ? 1 : 0);
      const slots = slotsOfRange(mapping, low, high);
      expect([slots[0], slots.at(-1)]).toEqual([slotOf(low), slotOf(high)]);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });

  test('a few split points are spread over all the slots, and a tag stands for its key', () => {
    const mapping = resolveKeyMapping({ type: 'lexical', splits: ['t', 'g', 'n', 'g'] });
    expect(['a', 'g', 'p', 'z', 'z{a}'].map(createKeyMapper(mapping).slotOf)).toEqual([0, 4096, 8192, 12288, 0]);
    expect(keyRangeOfSlots(mapping, 1, 8193)).toEqual({ from: 'g', to: 't' });
    expect(keyRangeOfSlots(mapping, 1, 4096)).toBeUndefined();
  });

  test('split points from a sample share it out evenly', () => {
    const sampleKeys = Array.from({ length: 50_000 }, (_, i) => `x:{user${i ** 2}}`);
    const { slotOf } = createKeyMapper(resolveKeyMapping({ type: 'lexical', sampleKeys }));
    expect(sampleKeys.filter((key) => slotOf(key) < 4096).length).toBe(12_500);
  });
});

test.each([
  [{ type: 'numeric' }, /needs maxId/],
  [{ type: 'numeric', width: 0.5 }, /whole number/],
  [{ type: 'numeric', width: 10, maxId: 2_000_000 }, /width of 123 or more/],
  [{ type: 'lexical', sampleKeys: ['a', 'a'] }, /two different keys/],
  [{ type: 'lexical', splits: ['a'], sampleKeys: ['a'] }, /not both/],
  [{ type: 'lexical', splits: Array.from({ length: 16384 }, (_, i) => `${i}`) }, /at most 16383/],
  [{ type: 'md5' }, /crc16, numeric, lexical or twemproxy/],
])('refuses bad mapping %#', (input, message) => expect(() => resolveKeyMapping(input)).toThrow(message));
