// How a migration begins and ends.
import { NO_CHANGE_CHECK } from '@slotwise/protocol';
import { describe, expect, test } from 'vitest';
import { layoutOf } from '../model/layout.ts';
import { isPlanCarriedOut, updateMembership } from './end-migration.ts';
import { whyInUse, whyStillMember } from './removed-servers.ts';
import { assertStartable, resumed } from './start-migration.ts';
import { aCluster, ago, aNode, NOW, outcomeOf } from './test-builders.ts';

const n2 = (change) => aNode({ id: 'n2', primary: { url: 'z:6379' }, ...change });
const HELD = (node) => ({ holds: [{ node, slots: '1' }] });

/** A plan that replaces node n1 with n2. */
const planWith = (view) => ({
  view: { baseVersion: 10, checks: [], ...view },
  from: layoutOf(aCluster()),
  to: layoutOf(aCluster({ nodes: [n2({ weight: 2 })] })),
});

test.for([
  ['starts on the cluster that it was made for', {}, undefined],
  ['starts after a failover', { cluster: { version: 14, nodes: [aNode({ primary: { url: 'b:6379' } })] } }, undefined],
  ['starts with a warning', { view: { checks: [{ verdict: 'warn' }] } }, undefined],
  ['does not start with a failed check', { view: { checks: [{ verdict: 'fail' }] } }, 'plan-not-startable'],
  ['does not start if it changes nothing', { view: { checks: [{ name: NO_CHANGE_CHECK }] } }, 'plan-not-startable'],
  ['is stale after a change of weight', { cluster: { nodes: [aNode({ weight: 2 })] } }, 'plan-stale'],
  ['is stale after a change of key groups', { cluster: { groupsVersion: 11 } }, 'plan-stale'],
  [
    "may not take a spare's name for another server",
    { cluster: { spares: [{ id: 'n2', url: 'y:6379' }] } },
    'invalid-request',
  ],
  ['waits for another migration', { active: { state: 'paused' } }, 'migration-in-progress'],
  ['does not start on an outdated cluster', { cluster: { outdated: { version: 11 } } }, 'node-map-newer'],
])('a plan %s', ([, { cluster, view, active }, expected]) =>
  expect(outcomeOf(() => assertStartable(aCluster(cluster), planWith(view), active))).toBe(expected),
);

const PAUSED = { state: 'paused', startedAt: ago(1000) };
const LATER = { from: ago(-1000) };
test.for([
  ['runs a paused migration', PAUSED, undefined, 'running'],
  ['queues one that was paused before it began', { state: 'paused' }, undefined, 'queued'],
  ['queues one until its new window', PAUSED, LATER, 'queued'],
  ['queues one until the window that it had', { ...PAUSED, window: LATER }, undefined, 'queued'],
  ['leaves a running one as it is', { state: 'running' }, undefined, undefined],
  ['gives a running one no window', { state: 'running' }, LATER, 'illegal-transition'],
  ['refuses a window that has closed', PAUSED, { from: ago(2), until: ago(1) }, 'invalid-request'],
])('resuming %s', ([, migration, window, expected]) =>
  expect(outcomeOf(() => resumed(migration, window, NOW)?.state)).toBe(expected),
);

describe('at its end', () => {
  test.for([
    ['every slot has moved', {}, 0, true],
    ['it was stopped after its last commit', { stopping: 'aborted' }, 0, true],
    ['slots remain', { stopping: 'aborted' }, 1, false],
    ['its checks never passed', { checked: undefined }, 0, false],
    ['it had no slot to move, and was stopped', { stopping: 'aborted', view: { slotsTotal: 0 } }, 0, false],
  ])('whether the plan counts as carried out if %s', ([, record, remainingMoves, expected]) =>
    expect(isPlanCarriedOut({ checked: true, view: { slotsTotal: 5 }, ...record }, remainingMoves)).toBe(expected),
  );

  const moved = [aNode({ slots: '' }), n2()];
  const unmoved = (change) => [aNode(), n2({ slots: '', ...change })];
  test.for([
    ['a drained node leaves', true, { nodes: moved }, { weights: { n2: 2 }, tombstones: ['n1'], spares: [] }],
    [
      'one with held keys stays, with no weight',
      true,
      { nodes: moved, ...HELD('n1') },
      { weights: { n1: 0, n2: 2 }, tombstones: [], spares: [] },
    ],
    [
      'a new node that got nothing becomes a spare',
      false,
      { nodes: unmoved() },
      { weights: { n1: 1 }, tombstones: ['n2'], spares: ['n2'] },
    ],
    [
      'one that is yet to be swept stays',
      false,
      { nodes: unmoved({ needsSweep: true }) },
      { weights: { n1: 1, n2: 1 }, tombstones: [], spares: [] },
    ],
  ])('%s', ([, isCarriedOut, change, expected]) => {
    const { nodes, tombstones, spares } = updateMembership(aCluster(change), planWith(), isCarriedOut, NOW).cluster;
    const ids = (list) => list.map(({ id }) => id);
    const weights = Object.fromEntries(nodes.map(({ id, weight }) => [id, weight]));
    expect({ weights, tombstones: ids(tombstones), spares: ids(spares) }).toEqual(expected);
  });

  test('a removed server is safe to switch off only if nothing is left on it', () => {
    const left = [{}, { cluster: 'other' }, { databases: [{ database: 1, keys: 5 }] }, { clients: ['z:1'] }];
    expect(left.map((each) => whyInUse({ databases: [], clients: [], ...each }) === undefined)).toEqual([
      true,
      false,
      false,
      false,
    ]);
    expect(whyStillMember(aCluster({ nodes: [aNode({ slots: '', weight: 0 })], ...HELD('n1') }), 'n1')).toContain(
      'slotwise check shop',
    );
  });
});
