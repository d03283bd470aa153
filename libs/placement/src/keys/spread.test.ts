import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createKeyMapper } from './key-mapper.ts';
import { resolveKeyMapping } from './key-mapping.ts';
import { homeSlot, resolveSpread } from './spread.ts';

const TWEMPROXY = { type: 'twemproxy', keyBytes: 'signed', servers: [{ name: 'a' }, { name: 'b' }] };

test.each([
  [{ type: 'crc16' }, /^[^{]*\{[^}]+\}/],
  [{ type: 'numeric', width: 7 }, /^[^{]*\{[^}]+\}/],
  [{ ...TWEMPROXY, hashTag: ':}' }, /^[^:]*:[^}]+\}/],
  [TWEMPROXY, /(?!)/],
])('under %j, a key leaves home for a group, a hash tag or a pattern, and for nothing else', (rule, tag) => {
  const SOURCES = { a: 'a', é: 'é', ':': ':', '{': '\\{', '*': '.*', 'a*': 'a.*', ':*': ':.*', '[1a]': '[1a]' };
  const patterns = fc.array(fc.array(fc.constantFrom(...Object.keys(SOURCES)), { minLength: 1, maxLength: 4 }), {
    minLength: 1,
    maxLength: 3,
  });
  const keys = fc.array(fc.string({ unit: fc.constantFrom(...'aaa11::é{}g'), maxLength: 7 }), { minLength: 30 });
  const plain = createKeyMapper(resolveKeyMapping(rule));
  const property = fc.property(patterns, keys, (steps, keys) => {
    const spread = { 3: steps.map((each) => each.join('')) };
    const mapper = createKeyMapper(resolveKeyMapping({ ...rule, groups: { jobs: ['g*'] }, spread }), 3);
    const spreading = [tag, ...steps.map((each) => new RegExp(`^${each.map((step) => SOURCES[step]).join('')}$`))];
    const slotOf = (key) => {
      if (key.startsWith('g')) return plain.slotOf('jobs');
      return spreading.some((each) => each.test(key)) ? plain.slotOf(key) : homeSlot(3);
    };
    const framed = (key) => mapper.slotOfBytes(Buffer.from(`{a${key}a}`), 2, Buffer.byteLength(key) + 2);
    expect([keys.map(mapper.slotOf), keys.map(framed)]).toEqual([keys.map(slotOf), keys.map(slotOf)]);
  });
  fc.assert(property, { seed: 27, numRuns: rule.type === 'crc16' ? 300 : 20 });
});

test('a whole database keeps groups and hash tags at home too, and an unlisted one has no slots', () => {
  const mapping = resolveKeyMapping({ type: 'crc16', groups: { jobs: ['bull:*'] }, spread: { 1: [] } });
  expect(['a', '{b}', 'bull:1'].map(createKeyMapper(mapping, 1).slotOf)).toEqual([8990, 8990, 8990]);
  expect(createKeyMapper(mapping, 0).slotOf('123456789')).toBe(12739);
  expect(() => createKeyMapper(mapping, 2)).toThrow('does not list database 2');
});

test('no two databases share a home, and the first three lie in different thirds', () => {
  expect(new Set(Array.from({ length: 16_384 }, (_, db) => homeSlot(db))).size).toBe(16_384);
  expect([0, 1, 2].map(homeSlot)).toEqual([2731, 8990, 15249]);
});

test('databases as people type them have one standard form', () => {
  expect(JSON.stringify(resolveSpread({ ' DB2 ': [' b* ', 'a*', 'b*'], '01': ['x', '**'] }))).toBe(
    '{"0":["*"],"1":["*"],"2":["a*","b*"]}',
  );
  expect(resolveKeyMapping({ type: 'crc16', spread: { 0: ['*'] } })).toEqual({ type: 'crc16' });
});

test.each([
  [{ '-1': [] }, '"-1" is not a database'],
  [{ 1.5: [] }, '"1.5" is not a database'],
  [{ 16384: [] }, 'Give a number from 0 to 16383'],
  [JSON.parse('{"__proto__":[]}'), '"__proto__" is not a database'],
  [{ 1: [], db1: [] }, 'Database 1 is given twice'],
  [{ 1: [' '] }, 'Database 1 has an empty pattern'],
  [{ 1: ['a[b'] }, '"a[b" has a [ with no ]'],
  [{ 1: ['a'.repeat(201)] }, '200 bytes in a pattern of database 1'],
  [{ 1: [`*a${'?'.repeat(30)}`] }, 'too intricate'],
  [Object.fromEntries(Array.from({ length: 257 }, (_, db) => [db, []])), '256 databases'],
])('bad input %# is refused by name', (spread, message) => {
  expect(() => resolveSpread(spread)).toThrow(message);
});
