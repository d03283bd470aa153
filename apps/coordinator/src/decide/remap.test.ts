import { databasesRemapped } from '@slotwise/placement';
import { describe, expect, test } from 'vitest';
import { originOf } from './leftovers.ts';
import { decideRemap, remapped, whyNoRemap } from './remap.ts';
import { aCluster, aNode } from './test-builders.ts';

const mapping = (parts) => ({ type: 'crc16', ...parts });
const SPLIT = ['n1', 'n1', 'n2', 'n3'];

describe('a change of the key mapping', () => {
  test.for([
    ['may scatter one slot over all other nodes', [0], 'many', SPLIT, [0, undefined, ['n2', 'n3']]],
    ['has only the owners of its new slots as targets', [0], [1, 3], SPLIT, [0, undefined, ['n3']]],
    ['moves nothing within one node', [0], [1], SPLIT, [0, undefined, []]],
    ['needs names of two slots to be unused', [0, 1], [2], SPLIT, [undefined, true, []]],
    ['needs scattered names to be unused', 'many', [2], SPLIT, [undefined, true, []]],
    ['needs nothing of a sole owner', 'many', [1], ['n1', 'n1'], [undefined, undefined, []]],
    ['needs nothing if no name changes', [], [], SPLIT, [undefined, undefined, []]],
  ])('%s', ([, from, to, table, expected]) => {
    const { remap, targets } = decideRemap(mapping(), mapping(), { from, to }, table);
    expect([remap.slot, remap.mustBeUnused, targets]).toEqual(expected);
  });

  test('is put in words, and concerns no whole database that stays so', () => {
    const before = mapping({ groups: { a: ['a'], b: ['b'] }, spread: { 0: ['*'], 1: [], 2: [] } });
    const after = mapping({ groups: { b: ['b*'], c: ['c'] }, spread: { 0: ['x*'], 1: [], 2: ['y*'] } });
    const { remap } = decideRemap(before, after, { from: 'many', to: 'many' }, SPLIT);
    expect(remap.changes).toEqual([
      'Remove the group a',
      'Let the group b match b* in place of b',
      'Add the group c for c',
      'Spread x* in place of *',
      'Spread y* in database 2',
    ]);
    expect(databasesRemapped(remap)).toEqual([0, 2]);
  });

  test.for([
    ['a sweep is due', { nodes: [aNode({ needsSweep: true })] }, /may have keys of slots/],
    ['keys are held', { holds: [{ node: 'n1' }] }, /may have keys of slots/],
    ['copies are left', { leftovers: [{ kind: 'copied', node: 'n1' }] }, /may have keys of slots/],
    ['slots are lent', { nodes: [aNode({ lentSlots: '0' })] }, /lent slots/],
  ])('cannot start while %s', ([, cluster, reason]) => expect(whyNoRemap(aCluster(cluster))).toMatch(reason));

  test('drops all proofs, and has the strays that a fault left meanwhile listed anew', () => {
    const nodes = ['n1', 'n2', 'n3'].map((id) => aNode({ id }));
    const leftovers = [
      { kind: 'moved', node: 'n2', present: true },
      { kind: 'copied', node: 'n3' },
    ];
    const cluster = remapped(aCluster({ nodes, leftovers, holds: [{ node: 'n1' }] }), { after: mapping() });
    expect([cluster.leftovers, cluster.nodes.map(({ needsSweep }) => needsSweep)]).toEqual([
      [],
      [true, true, undefined],
    ]);
  });

  test('proves only that the keys of its former slot have moved', () => {
    const leftover = { kind: 'moved', only: { keyMapping: mapping(), slot: 7 } };
    expect([7, 8].map((slot) => originOf(leftover, () => slot))).toEqual(['moved', undefined]);
  });
});
