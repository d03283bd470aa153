import { expect, test } from 'vitest';
import { decideHeirs, forgetSweeps, howToClearHeir, isSweepDue } from './reassign-slots.ts';

const SEALED = {
  purpose: 'cache',
  seal: { state: 'sealed' },
  nodes: [{ id: 'n2', slots: '0-9', sweepBehindSeal: 'ended' }],
  holds: [],
};
const UNSWEPT = { nodes: [{ id: 'n2', slots: '0-9', needsSweep: true }] };
const MANY = 50_001;

test.for([
  ['a small heir', UNSWEPT, MANY - 1, 'scan'],
  ['a large one behind the seal', {}, MANY, 'nothing'],
  ['one that was never swept behind it', { nodes: [{ id: 'n2' }] }, MANY, 'scan'],
  ['one that awaits a sweep', UNSWEPT, MANY, 'flush'],
  [
    'one that would lose more than it inherits',
    { nodes: [{ id: 'n2', slots: '0-10', needsSweep: true }] },
    MANY,
    'scan',
  ],
  ['one with copies', { leftovers: [{ kind: 'copied', node: 'n2' }] }, MANY, 'flush'],
  ['one whose moved keys are gone', { leftovers: [{ kind: 'moved', node: 'n2', present: false }] }, MANY, 'nothing'],
  ['one that a trusted user can write', { trustedUsers: ['ops'] }, MANY, 'scan'],
  ['one that is not sealed', { seal: { state: 'due' } }, MANY, 'scan'],
  ['one with held keys', { ...UNSWEPT, holds: [{ node: 'n2' }] }, MANY, 'scan'],
  ['one in a store', { ...UNSWEPT, purpose: 'store' }, MANY, 'scan'],
])('%s', ([, facts, keys, way]) =>
  expect(howToClearHeir({ ...SEALED, ...facts }, 'n2', { keys, inherits: 10 })).toBe(way),
);

test.for([
  ['a large cache node', {}, {}, MANY, true],
  ['a small one', {}, {}, MANY - 1, false],
  ['one that has been', {}, { sweepBehindSeal: 'ended' }, MANY, false],
  ['one that a trusted user can write', { trustedUsers: ['ops'] }, {}, MANY, false],
  ['one in a store', { purpose: 'store' }, {}, MANY, false],
])('whether to sweep %s', ([, facts, node, keys, isDue]) =>
  expect(isSweepDue({ ...SEALED, ...facts }, node, keys)).toBe(isDue),
);

test.for([
  [
    'each heir is cleared of its share',
    {},
    'b c',
    [
      ['b', [0], 1],
      ['c', [1], 1],
    ],
  ],
  ['a slot whose keys are restored is not', { restored: [{ node: 'c', slots: '0' }] }, 'c c', [['c', [1], 1]]],
  [
    'an order clears every orphaned slot',
    { discardsStrays: true },
    'b c',
    [
      ['b', [0, 1], 1],
      ['c', [0, 1], 1],
    ],
  ],
])('%s', ([, request, owners, cleared]) => {
  const cluster = { ...SEALED, nodes: [{ id: 'a', slots: '0-1' }] };
  const living = [{ id: 'b' }, { id: 'c' }, { id: 'd' }];
  const { table, heirs } = decideHeirs(cluster, { dead: ['a'], living, inherited: ['b', 'c'], ...request });
  expect([table.join(' '), heirs.map(({ id, slots, inherits }) => [id, [...slots], inherits])]).toEqual([
    owners,
    cleared,
  ]);
});

test('sweeps count only until a user is trusted', () => {
  expect(forgetSweeps(SEALED)).toBeUndefined();
  expect(forgetSweeps({ ...SEALED, trustedUsers: ['ops'] }).cluster.nodes).toEqual([{ id: 'n2', slots: '0-9' }]);
});
