import { expect, test } from 'vitest';
import { timeOf, nodeOf, rateOf } from './option-values.ts';

test.each([
  ['n1=host:1', { id: 'n1', url: 'host:1' }],
  [' n1 = redis://:a=b@host ', { id: 'n1', url: 'redis://:a=b@host' }],
  ['user:a=b@Host:1', { id: 'host:1', url: 'user:a=b@Host:1' }],
  ['[::1]:7', { id: '0::1:7', url: '[::1]:7' }],
])('the node %s', (text, node) => expect(nodeOf(text)).toEqual(node));

test('rates are bytes, in decimal or binary units', () => {
  expect(['500', '20MB', '20 m', '1.5KiB/s'].map(rateOf)).toEqual([500, 20e6, 20e6, 1536]);
  for (const text of ['0', '1,5MB', '20Mbit', '']) expect(() => rateOf(text)).toThrow('A rate is');
});

test('a time of day is its next occurrence, so a window may span midnight', () => {
  const from = timeOf('23:00', new Date(2030, 0, 31, 12));
  expect(new Date(from)).toEqual(new Date(2030, 0, 31, 23));
  expect(new Date(timeOf('5:30', new Date(from)))).toEqual(new Date(2030, 1, 1, 5, 30));
  expect(timeOf('2030-01-31 02:00+01:00')).toBe('2030-01-31T01:00:00.000Z');
  expect(() => timeOf('01/02/2030')).toThrow('A time is');
});
