import { describe, expect, test } from 'vitest';
import { withFlush, withKeysRestored, withNodeReturned } from './data-loss.ts';
import { recordSettlement, withHandoversDoubted } from './held-keys.ts';
import { reasonToDelete } from './stray-deletion.ts';
import { aCluster, aMapHead, aNode, aServer, EMPTY, NOW } from './test-builders.ts';

const MOVED = { kind: 'moved', node: 'n2', slots: '0-9', since: 4, until: 8, present: true };
const COPIED = { kind: 'copied', node: 'n2', slots: '10-19', source: 'n1' };
const twoNodes = (change, n2) =>
  aCluster({
    nodes: [aNode({ slots: '0-99', keysSeen: 100 }), aNode({ id: 'n2', slots: '100-16383', ...n2 })],
    leftovers: [MOVED, COPIED],
    ...change,
  });

test.for([
  ['of unknown origin is held', { ownerIntact: true }, undefined],
  ['that its owner has too is deleted, even if it was held', { held: true, ownerHasSameValue: true }, 'duplicate'],
  ['that is held goes when an operator says so', { held: true, ordered: true }, 'ordered'],
  ['that is held stays whatever its origin', { held: true, origin: 'copied', ownerIntact: true }, undefined],
  ['of a cache is deleted', { purpose: 'cache' }, 'cache'],
  ['of a cache stays while it may be restored', { purpose: 'cache', awaitsRestore: true }, undefined],
  ['that was copied is deleted while its source has it', { origin: 'copied', ownerIntact: true }, 'copied'],
  ['that has moved is deleted', { origin: 'moved', ownerIntact: true, untouched: true }, 'moved'],
  ['that has moved is held if its owner has lost data', { origin: 'moved', untouched: true }, undefined],
  [
    'that has moved is held if an outside client may have written it',
    { origin: 'moved', ownerIntact: true },
    undefined,
  ],
])('a stray key %s', ([, facts, reason]) => expect(reasonToDelete({ purpose: 'store', ...facts })).toBe(reason));

describe('the proofs that let leftovers be deleted', () => {
  const returned = (id, version, seen) =>
    withNodeReturned(twoNodes(), id, aServer('b', { head: aMapHead({ version }), ...seen }), NOW);
  const absent = { ...MOVED, present: false };

  test.for([
    ['stay if the owner returns with its keys', () => returned('n1', 10), [MOVED, COPIED]],
    ['go if it returns without them', () => returned('n1', 10, { keys: 1 }), []],
    ['go if it is flushed', () => withFlush(twoNodes(), 'n1', aServer('a', EMPTY), undefined, NOW), []],
    [
      'go for the slots whose handover is in doubt',
      () => withHandoversDoubted(twoNodes(), [{ from: 'n2', slots: '0-9' }]),
      [COPIED],
    ],
    ['cover a snapshot from before the move', () => returned('n2', 4), [MOVED, COPIED]],
    ['do not cover a still older one', () => returned('n2', 3), [absent, COPIED]],
    ["do not cover copies among an outside client's writes", () => returned('n2', 10, { writes: 1 }), [MOVED]],
  ])('%s', ([, change, leftovers]) => expect(change().leftovers).toEqual(leftovers));
});

describe('a sweep', () => {
  const found = (...slots) => new Map(slots.map((slot) => [slot, { count: 2, examples: [`key${slot}`] }]));
  const EARLIER = { holds: [{ node: 'n2', slots: '1-2', reason: 'Earlier.', keys: [] }] };
  const swept = (settlement, change, runId = 'a') =>
    recordSettlement(
      { node: 'n2', coversAll: true, inPlace: found(), setAside: found(), ...settlement },
      runId,
      'Now.',
    )(twoNodes(change, { needsSweep: true }))?.cluster;

  test.for([
    ['that is complete uses up the proofs', {}, undefined, [{ present: false }]],
    ['that could not ask an owner stays due', { waitingFor: new Error() }, true, [MOVED, COPIED]],
    ['of chosen slots leaves the node due', { coversAll: false, inPlace: found(1) }, true, [MOVED, COPIED]],
  ])('%s', ([, settlement, needsSweep, leftovers]) =>
    expect(swept(settlement)).toMatchObject({ nodes: [{}, { needsSweep }], leftovers }),
  );

  test('of a server that has since been replaced counts for nothing', () =>
    expect(swept({}, {}, 'former')).toBeUndefined());

  test('keeps the reason of slots that were held before, and lets the empty ones go', () =>
    expect(swept({ inPlace: found(2, 3), setAside: found(200) }, EARLIER).holds).toMatchObject([
      { slots: '2', reason: 'Earlier.', count: 2, keys: ['key2'] },
      { slots: '3', reason: 'Now.' },
      { slots: '200', setAside: true },
    ]));
});

test('a repair ends a loss once the node has half of its keys again', () => {
  const flushed = withFlush(twoNodes(), 'n1', aServer('a', EMPTY), undefined, NOW);
  expect([49, 50].map((keys) => withKeysRestored(flushed, 'n1', keys).nodes[0].keysLost?.keysBefore)).toEqual([
    100,
    undefined,
  ]);
});
