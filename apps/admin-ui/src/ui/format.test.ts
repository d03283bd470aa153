import { expect, test } from 'vitest';
import { formatBytes, formatDuration, formatList, formatProgress } from './format.ts';

test('figures that round up move to the next unit', () => {
  expect([0, 999, 999_499, 999_500, 2.5e15].map(formatBytes)).toEqual(['0 B', '999 B', '999 kB', '1 MB', '2,500 TB']);
  expect([0.2, 59.6, 3599.6, 7170].map(formatDuration)).toEqual(['under 1 s', '1 min 0 s', '1 h 0 min', '2 h 0 min']);
});

test('progress says 100% only when done', () => {
  expect([0.999, 1].map(formatProgress)).toEqual(['99%', '100%']);
});

test('a long list names a few and counts the rest', () => {
  expect(formatList(['a', 'b', 'c', 'd'])).toBe('a, b, c and d');
  expect(formatList(['a', 'b', 'c', 'd', 'e'])).toBe('a, b, c and 2 more');
});
