import { afterEach, expect, test, vi } from 'vitest';
import { time } from './format.ts';

afterEach(() => vi.unstubAllEnvs());

test.for([
  ['UTC', '2030-01-31T02:00:00Z'],
  ['Asia/Kolkata', '2030-01-31T07:30:00+05:30'],
  ['America/St_Johns', '2030-01-30T22:30:00-03:30'],
])('a time is printed on the clock of %s', ([zone, printed]) => {
  vi.stubEnv('TZ', zone);
  expect(time('2030-01-31T02:00:00Z')).toBe(printed);
});
