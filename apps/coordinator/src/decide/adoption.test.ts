import { homeSlot, resolveKeyMapping, SLOT_COUNT } from '@slotwise/placement';
import { expect, test } from 'vitest';
import { listDatabasesInUse, notesOnUnlisted } from './adoption.ts';

const table = Array.from({ length: SLOT_COUNT }, (_, slot) => (slot === homeSlot(2) ? 'n2' : 'n1'));
const node = (id, withKeys = [], selected = [], ofTrusted = []) => ({
  id,
  databases: withKeys.map((database) => ({ database, keys: 5 })),
  selected,
  ofTrusted,
});
const CRC16 = { type: 'crc16' };
const POOL = { type: 'twemproxy' };
const upTo = (count) => Array.from({ length: count }, (_, index) => index + 3);

test.for([
  ['nothing but database 0', CRC16, [node('n1', [0], [0])], [], []],
  ['keys, and idle clients', CRC16, [node('n1', [0, 3], [1])], [1, 3], [/has databases 1, 3 too/]],
  ['each database at its home', CRC16, [node('n1', [1]), node('n2', [2])], [1, 2], [/has databases 1, 2/]],
  ['keys away from home', CRC16, [node('n1', [2]), node('n2', [2])], [], [/2 is left out.* on n1, .* belongs on n2/]],
  ['clients away from home', CRC16, [node('n1', [1], [2]), node('n2', [2])], [1], [/database 1 too/, /2 is left out/]],
  ['a trusted program', CRC16, [node('n1', [1, 3], [1], [1])], [3], [/database 3 too/, /1 is left out.*trusted/]],
  ['what may be another pool', POOL, [node('n1', [1]), node('n2')], [], [/1 is left out.*another pool/]],
  ['a pool of one server', POOL, [node('n1', [1])], [1], [/database 1 too/]],
  ['one that a replica lacks', CRC16, [node('n1', [300])], [], [/300 is left out.* It is missing/]],
  ['a number that is too high', CRC16, [node('n1', [20_000])], [], [/none above 16383/]],
  ['too many', CRC16, [node('n1', upTo(256))], upTo(255), [/257 too/, /258 is left out.*at most 256/]],
])('a new cluster that finds %s', ([, keyMapping, nodes, whole, notes]) => {
  const listing = listDatabasesInUse({ keyMapping, table }, nodes, new Map([[300, 'It is missing.']]));
  const spread = whole.length > 0 ? { 0: ['*'], ...Object.fromEntries(whole.map((db) => [db, []])) } : undefined;
  expect(listing.keyMapping.spread).toEqual(spread);
  expect(listing.notes).toEqual(notes.map((note) => expect.stringMatching(note)));
});

test('a new cache lists no database by itself, since it would empty it after a restart', () => {
  expect(listDatabasesInUse({ keyMapping: CRC16, table, purpose: 'cache' }, [node('n1', [1])])).toEqual({
    keyMapping: CRC16,
    notes: [expect.stringMatching(/1 is left out.*A cache empties/)],
  });
});

test('a spread that is given has notes on what it leaves out', () => {
  const keyMapping = resolveKeyMapping({ type: 'crc16', spread: { 1: [] } });
  expect(notesOnUnlisted(keyMapping, [node('n1', [0, 1, 2], [1, 4, 4]), node('n2', [1])])).toEqual([
    expect.stringContaining('n1 has keys (5 in database 2) and clients (in database 4) outside'),
  ]);
});
