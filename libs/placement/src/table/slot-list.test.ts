import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatSlots, parseSlots } from './slot-list.ts';
import { diffTables, fillTable, slotRuns, slotsByOwner } from './slot-table.ts';

test.each([
  ['', []],
  [' , ', []],
  ['0,16383', [0, 16383]],
  ['5, 1 - 3;2\r\n7..8\t10–11,', [1, 2, 3, 5, 7, 8, 10, 11]],
  ['1,200', [1, 200]],
])('reads %j', (text, slots) => expect(parseSlots(text)).toEqual(slots));

test.each([
  ['16000-16384', /"16000-16384" is out of range/],
  ['99999999999999999999', /out of range/],
  ['9-3', /backwards: write 3-9/],
  ['-1', /"-1" is negative/],
  ['1.5', /"1.5" is not a slot/],
  ['1-2-3', /not a slot/],
  ['4-', /not a slot/],
  ['all', /not a slot/],
  ['0-1,000', /ambiguous/],
])('refuses %j', (text, message) => expect(() => parseSlots(text)).toThrow(message));

test('reads back what it writes', () => {
  const slots = fc.array(fc.oneof(fc.nat(16383), fc.nat(40)), { size: 'large' });
  const property = fc.property(slots, (list) => {
    expect(parseSlots(formatSlots(list))).toEqual([...new Set(list)].sort((a, b) => a - b));
  });
  fc.assert(property, { seed: 1 });
  expect(formatSlots(new Set([512, 2, 0, 1]))).toBe('0-2,512');
});

test('a range repeated many times yields each slot once', () => {
  expect(parseSlots('0-16383,'.repeat(25_000))).toHaveLength(16384);
});

test('tables are grouped by owner, by run and by move', () => {
  const from = fillTable((slot) => (slot < 10 ? 'a' : 'b'));
  const to = from.with(0, 'b').with(1, 'c').with(2, 'b').with(16383, 'a');
  expect(slotsByOwner(to).get('c')).toEqual([1]);
  expect(slotRuns(from)).toEqual([
    { node: 'a', start: 0, end: 10 },
    { node: 'b', start: 10, end: 16384 },
  ]);
  expect(diffTables(from, to)).toEqual([
    { from: 'a', to: 'b', slots: [0, 2] },
    { from: 'a', to: 'c', slots: [1] },
    { from: 'b', to: 'a', slots: [16383] },
  ]);
});
