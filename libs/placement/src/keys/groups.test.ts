import fc from 'fast-check';
import { expect, test } from 'vitest';
import { groupOf, resolveGroups } from './groups.ts';
import { createKeyMapper } from './key-mapper.ts';
import { resolveKeyMapping } from './key-mapping.ts';

test.each([{ type: 'crc16' }, { type: 'numeric', width: 7 }, { type: 'lexical', splits: ['c', 'k'] }])(
  'under $type, a group has the slot of its name, and other keys keep theirs',
  (rule) => {
    const plain = createKeyMapper(rule);
    const grouped = createKeyMapper(resolveKeyMapping({ ...rule, groups: { jobs: ['bull:*', '*:lock', 'é?'] } }));
    for (const key of ['bull:', 'bull:{a}:1', 'bull:漢', 'user:9:lock', 'éa']) {
      expect([grouped.slotOf(key), grouped.slotOf(Buffer.from(key))]).toEqual([
        plain.slotOf('jobs'),
        plain.slotOf('jobs'),
      ]);
    }
    for (const key of ['', 'bull', 'user:900', '{bull:}a', 'a:locks', 'éé']) {
      const framed = Buffer.from(`bull:${key}:lock`);
      expect([grouped.slotOf(key), grouped.slotOfBytes(framed, 5, framed.length - 5)]).toEqual([
        plain.slotOf(key),
        plain.slotOf(key),
      ]);
    }
  },
);

test('a key goes to the first group by name of those that it matches', () => {
  const SOURCES = { a: 'a', b: 'b', ':': ':', '*': '.*', '?': '.', '[ab]': '[ab]', '[^a]': '[^a]', '\\*': '\\*' };
  const pattern = fc.array(fc.constantFrom(...Object.keys(SOURCES)), { minLength: 1, maxLength: 4 });
  const groups = fc.dictionary(
    fc.constantFrom('10', '9', 'a', 'constructor'),
    fc.array(pattern, { minLength: 1, maxLength: 2 }),
  );
  const keys = fc.array(fc.string({ unit: fc.constantFrom(...'abc:*'), maxLength: 6 }), { minLength: 20 });
  const property = fc.property(groups, keys, (steps, keys) => {
    const texts = Object.entries(steps).map(([name, patterns]) => [name, patterns.map((each) => each.join(''))]);
    const resolved = resolveGroups(Object.fromEntries(texts));
    const { slotOf } = createKeyMapper({ type: 'crc16', groups: resolved });
    for (const key of keys) {
      const matches = (each) => new RegExp(`^${each.map((step) => SOURCES[step]).join('')}$`).test(key);
      expect(groupOf(resolved, key)).toBe(
        Object.keys(steps)
          .sort()
          .find((name) => steps[name].some(matches)),
      );
      const slot = createKeyMapper().slotOf(groupOf(resolved, key) ?? key);
      expect([slotOf(key), slotOf(Buffer.from(key))]).toEqual([slot, slot]);
    }
  });
  fc.assert(property, { seed: 14, numRuns: 300 });
});

test('text in the middle of a pattern is found at every place in a key', () => {
  const { slotOf } = createKeyMapper({ type: 'crc16', groups: { jobs: ['*:lock:*', '?*x?.pidbox*'] } });
  const keys = Array.from({ length: 20 }, (_, i) => ['-'.repeat(i), 'é'.repeat(i)])
    .flat()
    .flatMap((filler) => [`${filler}:lock:`, `${filler}-x-.pidbox`, `:lock:${filler}`]);
  expect(new Set(keys.flatMap((key) => [slotOf(key), slotOf(Buffer.from(key))]))).toEqual(new Set([slotOf('jobs')]));
});

test('groups as people type them have one standard form', () => {
  expect(JSON.stringify(resolveGroups({ ' b ': [' y* ', 'x*', 'y*'], a: ['z'] }))).toBe('{"a":["z"],"b":["x*","y*"]}');
  expect(resolveKeyMapping({ type: 'crc16', groups: {} })).toEqual({ type: 'crc16' });
});

const numbered = (count, patternOf) =>
  Object.fromEntries(Array.from({ length: count }, (_, i) => [`g${i}`, [patternOf(i)]]));

test('a pattern that makes other matchers backtrack takes one pass', () => {
  expect(groupOf(resolveGroups({ a: [`${'a*'.repeat(99)}b`] }), 'a'.repeat(1_000_000))).toBeUndefined();
});

test.each([(i) => `tenant-${i}:queue:*`, (i) => `*:suffix-${i}`, (i) => `app${i}:*:lock:*`])(
  'a hundred ordinary groups are within the limits: %#',
  (patternOf) => expect(groupOf(resolveGroups(numbered(100, patternOf)), patternOf(57))).toBe('g57'),
);

test.each([
  [{ '{a}': ['x'] }, /cannot name a group/],
  [{ a: ['x'], 'a ': ['y'] }, /given twice/],
  [{ a: [] }, /needs patterns/],
  [{ a: ['x', ' '] }, /none may be empty/],
  [{ a: ['x[ab'] }, /\[ with no \]/],
  [{ a: ['x\\'] }, /ends in a \\/],
  [{ a: ['[é]'] }, /outside ASCII/],
  [{ a: ['x'.repeat(201)] }, /limit is 200 bytes/],
  [numbered(101, String), /limit is 100 key groups/],
  [{ a: [`*a${'?'.repeat(30)}`] }, /too intricate/],
])('bad groups are refused: %#', (groups, complaint) => expect(() => resolveGroups(groups)).toThrow(complaint));
