import { expect, test } from 'vitest';
import { forgetSweeps, howToClearHeir, isSweepDue } from './reassign-slots.ts';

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

test('sweeps count only until a user is trusted', () => {
  expect(forgetSweeps(SEALED)).toBeUndefined();
  expect(forgetSweeps({ ...SEALED, trustedUsers: ['ops'] }).cluster.nodes).toEqual([{ id: 'n2', slots: '0-9' }]);
});
