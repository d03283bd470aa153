import { expect, test } from 'vitest';
import { labelsOf, pathOver, slotAt } from './geometry.ts';

const currentTarget = { getBoundingClientRect: () => ({ left: 100, top: 50, width: 1024, height: 320 }) };

test.each([
  [100, 50, 0],
  [104, 55, 257],
  [1123, 369, 16_383],
  [-500, -500, 0],
  [5000, 52, 255],
  [5000, 5000, 16_383],
])('a pointer at %i, %i means slot %i', (clientX, clientY, slot) => {
  expect(slotAt({ clientX, clientY, currentTarget })).toBe(slot);
});

test('a path joins neighbours, and breaks at gaps and at the end of a row', () => {
  expect(pathOver([])).toBe('');
  expect(pathOver([0, 1, 5, 254, 255, 256])).toBe('M0 0h2v1h-2zM5 0h1v1h-1zM254 0h2v1h-2zM0 1h1v1h-1z');
});

test('only runs tall enough for a name get one', () => {
  const table = new Array(16_384).fill('a').fill('b', 8192, 8200).fill('c', 8200);
  expect(labelsOf(table).map(({ node }) => node)).toEqual(['a', 'c']);
});
