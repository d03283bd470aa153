import { MAX_NODES } from '@slotwise/protocol';
import { expect, test } from 'vitest';
import { withoutSpare, withSpare } from './spares.ts';
import { aCluster, outcomeOf } from './test-builders.ts';

const spare = (id) => ({ id, url: `${id}:6379` });
const withOne = () => aCluster({ spares: [spare('s1')] });
const full = () => aCluster({ spares: Array.from({ length: MAX_NODES }, (_, index) => spare(`s${index}`)) });

test.for([
  ['is added last', () => withSpare(withOne(), spare('s2')), ['s1', 's2']],
  ["may not have a node's id", () => withSpare(withOne(), spare('n1')), 'invalid-request'],
  ["may not have another's id", () => withSpare(withOne(), spare('s1')), 'invalid-request'],
  ['finds no room among too many', () => withSpare(full(), spare('more')), 'limit-exceeded'],
  ['is removed', () => withoutSpare(withOne(), 's1'), []],
  ['that is a node is not found', () => withoutSpare(withOne(), 'n1'), 'not-found'],
])('a spare %s', ([, change, expected]) =>
  expect(outcomeOf(() => change().spares.map(({ id }) => id))).toEqual(expected),
);
