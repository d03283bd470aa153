import fc from 'fast-check';
import { expect, test } from 'vitest';
import { createKeyMapper } from './key-mapper.ts';
import { resolveKeyMapping } from './key-mapping.ts';
import { judgeMappingChange } from './mapping-change.ts';
import { homeSlot } from './spread.ts';

const { slotOf } = createKeyMapper();
const judge = (before, after, rule = { type: 'crc16' }) =>
  judgeMappingChange(...[before, after].map((each) => resolveKeyMapping({ ...rule, ...each })));
const spreading = (...patterns) => ({ spread: { 0: patterns } });
const grouping = (...patterns) => ({ groups: { jobs: patterns } });
const [HOME, JOBS] = [[homeSlot(0)], [slotOf('jobs')]];

test.for([
  ['spreading a prefix from home', spreading('a:*'), spreading('a:*', 'b:*'), HOME, 'many'],
  ['spreading a whole database', { spread: { 2: [] } }, { spread: { 2: ['*'] } }, [homeSlot(2)], 'many'],
  ['dissolving a group', grouping('job:*'), {}, JOBS, 'many'],
  ['narrowing a group', grouping('job:*'), grouping('job:a*'), JOBS, 'many'],
  ['renaming a group', grouping('job:*'), { groups: { work: ['job:*'] } }, JOBS, [slotOf('work')]],
  ['grouping one name', {}, grouping('mail'), [slotOf('mail')], JOBS],
  ['grouping the names with one tag', {}, grouping('q:{mail}*'), [slotOf('mail')], JOBS],
  ['grouping a prefix', {}, grouping('job:*'), 'many', JOBS],
  [
    'grouping a prefix at home, whose names may have tags',
    spreading('a'),
    { ...spreading('a'), ...grouping('b*') },
    'many',
    JOBS,
  ],
  ['gathering a database', {}, spreading(), 'many', HOME],
  ['a group where every database is whole', spreading(), { ...spreading(), ...grouping('job:*') }, [], []],
  ['a pattern that another covers', spreading('a*'), spreading('a*', 'ab*'), [], []],
  ['a group of the tag that is its name', {}, grouping('{jobs}*'), [], []],
])('%s', ([, before, after, from, to]) => expect(judge(before, after)).toMatchObject({ from, to }));

test('the example is a short and plain name', () => {
  const { db, name } = judge({ spread: { 2: [] } }, { spread: { 2: ['cache:?'] } }).example;
  expect([db, Buffer.from(name).toString()]).toEqual([2, 'cache:a']);
});

const ALPHABET = ['a', 'b', 'c', '{', '}'];
const namesUpTo = (length) =>
  length === 0 ? [''] : ['', ...namesUpTo(length - 1).flatMap((rest) => ALPHABET.map((first) => first + rest))];

test('the slots that it gives are those that a search of all short names finds', () => {
  const pattern = fc.string({ unit: fc.constantFrom('a', 'b', '{', '}', '*', '?'), minLength: 1, maxLength: 3 });
  const patterns = (minLength) => fc.array(pattern, { minLength, maxLength: 2 });
  const parts = {
    groups: fc.dictionary(fc.constantFrom('g', 'h'), patterns(1)),
    spread: fc.record({ 0: patterns(0), 3: fc.constantFrom([], ['*']) }),
  };
  const pool = {
    type: 'twemproxy',
    keyBytes: 'signed',
    hash: 'murmur',
    distribution: 'modula',
    servers: [{ name: 'a' }],
  };
  const rules = fc.constantFrom({ type: 'crc16' }, { type: 'crc16' }, pool, { ...pool, hashTag: '{{' });
  const names = namesUpTo(5).map((name) => Buffer.from(name));
  const verdicts = new Set();
  fc.assert(
    fc.property(rules, fc.record(parts), fc.record(parts, { requiredKeys: [] }), (rule, present, changed) => {
      const mappings = [present, { ...present, ...changed }].map((each) => resolveKeyMapping({ ...rule, ...each }));
      const found = { from: new Set(), to: new Set() };
      for (const db of [0, 3]) {
        const [was, will] = mappings.map((mapping) => createKeyMapper(mapping, db).slotOf);
        for (const name of names.filter((each) => was(each) !== will(each))) {
          found.from.add(was(name));
          found.to.add(will(name));
        }
      }
      const { example, ...judged } = judgeMappingChange(...mappings);
      for (const side of ['from', 'to']) {
        if (judged[side] === 'many') expect(found[side].size).toBeGreaterThan(1);
        else expect(found[side]).toEqual(new Set(judged[side]));
      }
      const slots = example ? mappings.map((mapping) => createKeyMapper(mapping, example.db).slotOf(example.name)) : [];
      expect(new Set(slots).size).toBe(found.from.size > 0 ? 2 : 0);
      verdicts.add(judged.from === 'many' ? 'many' : Math.min(2, judged.from.length));
    }),
    { seed: 1, numRuns: 150 },
  );
  expect(verdicts).toEqual(new Set(['many', 0, 1, 2]));
});
