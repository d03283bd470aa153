import { expect, test } from 'vitest';
import { isScattered, paintAmounts, paintOwners, scaleOf, highlight } from './paint.ts';

test('one hot slot does not flatten the others, and empty slots stay blank', () => {
  const amounts = Array.from({ length: 16384 }, (_, slot) => slot % 3).with(7, 10_000);
  const scale = scaleOf(amounts);
  expect(scale).toEqual({ full: 2, peak: 10_000 });
  const pixels = paintAmounts(amounts, scale.full);
  expect([0, 1, 2, 7].map((slot) => pixels[slot * 4 + 3])).toEqual([0, 140, 255, 255]);
});

test('among scattered owners, only the lit slots keep a colour', () => {
  const table = Array.from({ length: 16384 }, (_, slot) => (slot % 2 ? 'a' : 'b'));
  expect([isScattered(table), isScattered(table.toSorted())]).toEqual([true, false]);
  const highlighted = highlight(
    paintOwners(table, (id) => (id === 'a' ? [255, 0, 0] : [0, 0, 255])),
    [1],
    true,
  );
  const at = (slot) => [...highlighted.subarray(slot * 4, slot * 4 + 4)];
  expect([at(1), at(2)]).toEqual([[255, 0, 0, 255], at(3)]);
});
