import { expect, test } from 'vitest';
import { createKeyMapper } from '../keys/key-mapper.ts';
import { resolveKeyMapping } from '../keys/key-mapping.ts';
import { homeSlot } from '../keys/spread.ts';
import { compareStrategies } from './compare.ts';
import { reasonForSlot } from './homes.ts';
import { prefixesOf } from './prefixes.ts';

const mapping = resolveKeyMapping({
  type: 'numeric',
  width: 1,
  groups: { jobs: ['job*'] },
  spread: { 0: ['c:*'], 1: [] },
});

test.for([
  [0, 'c:7', 'spread'],
  [0, `c:${homeSlot(0)}`, 'spread'],
  [0, 'other{7}', 'spread'],
  [0, 'other', 'home'],
  [0, 'job{7}', 'group'],
  [1, 'job{7}', 'whole'],
])('in database %d, the reason for the slot of %s is %s', ([db, key, reason]) =>
  expect(reasonForSlot(mapping, db, key, createKeyMapper(mapping, db).slotOf(key)).reason).toBe(reason),
);

const many = (count, nameOf) => Array.from({ length: count }, (_, i) => nameOf(i));
const hex = (i) =>
  Math.imul(i + 1, 0x9e3779b1)
    .toString(16)
    .replace('-', 'f');

test.for([
  [['user:*'], many(99, (i) => `user:${i}:friends`)],
  [['user*'], many(99, (i) => `user${i}`)],
  [['sess:*'], many(5000, (i) => `sess:${hex(i)}`)],
  [
    ['app:cache:*', 'app:job:*'],
    [...many(99, (i) => `app:cache:${i}`), ...many(50, (i) => `app:job:${i}`), 'app:queue'],
  ],
  [[':1:views.page.*'], many(99, (i) => `:1:views.page.${i}`)],
  [['log:*'], many(99, (i) => `log:20270102:${i}`)],
  [['[ ]my list\\[*'], many(99, (i) => ` my list[${i}]`)],
  [['缓存:*'], many(99, (i) => `缓存:${i}`)],
  [['*'], many(99, hex)],
  [[], many(99, (i) => `cart:{7}:${i}`)],
  [[], ['queue', 'retries']],
  [['page:*'], [...many(99, (i) => `bull:mail:${i}`), ...many(20, (i) => `page:${i}`)]],
  [['celery-task-meta-*'], [...many(99, (i) => `celery-task-meta-${i}`), 'celery', 'unacked']],
  [[], [...many(99, hex), 'queue:default']],
])('the prefixes %j are found', ([patterns, keys]) =>
  expect(prefixesOf(keys.map((key) => [key, 1])).map(({ pattern }) => pattern)).toEqual(patterns),
);

test('a comparison places its sample in the database that is given, and names a home that no strategy can split', () => {
  const request = { nodes: ['a', 'b'], keyMapping: mapping, keys: many(2000, (i) => `c:${i * 8}`) };
  expect(compareStrategies(request).recommendation.reason).not.toContain('database');
  expect(compareStrategies({ ...request, db: 1 }).recommendation.reason).toContain('It is database 1');
  expect(() => compareStrategies({ ...request, db: 2 })).toThrow('does not list database 2');
});

test('a strategy is not recommended for where it happens to put a home', () => {
  const keys = many(30_000, (i) => (i % 5 === 0 ? `queue:${i}` : `c:${i}`));
  const { recommendation } = compareStrategies({
    nodes: ['a', 'b', 'c'],
    keyMapping: { type: 'crc16', spread: { 0: ['c:*'] } },
    keys,
  });
  expect(recommendation).toEqual({ name: 'slots', reason: expect.stringContaining('Homes hold 20.0%') });
});
