import { expect, test } from 'vitest';
import { doubtAbout, howToDeleteMoved, reasonToDeleteMoved } from './clean-up.ts';
import { afterMigrationEvent } from './task-events.ts';

const STORE = {
  ...{ purpose: 'store', seal: { state: 'sealed' }, holds: [] },
  nodes: [
    { id: 'n1', slots: '' },
    { id: 'n2', slots: '0-9' },
  ],
};
const HANDOVER = { from: 'n1', to: 'n2', slots: '0-9', identity: 'run master 0 0 0 0 0 0 stamp' };
const RECORD = { handovers: [HANDOVER], report: { kept: [] } };
const after = (cluster, event) => afterMigrationEvent(cluster, { view: {} }, RECORD, () => [], event);

test.for([
  ['is unchanged', 'run master 0 0 0 0 0 0 stamp', false],
  ['had another database flushed', 'run master 0 1 0 0 0 0 stamp', false],
  ['evicted its map', 'run master 0 0 0 0 0 0 other', false],
  ['was flushed', 'run master 0 1 0 0 0 0 ', true],
  ['was flushed, and has a map again', 'run master 0 1 0 0 0 0 other', true],
  ['had databases swapped', 'run master 0 0 2 0 0 0 stamp', true],
  ['was a replica for a while', 'run master 0 0 0 2 0 0 stamp', true],
  ['restarted', 'new master 0 0 0 0 0 0 stamp', true],
])('a target that %s', ([, identity, isDoubted]) => {
  const targets = new Map([['n2', { identity }]]);
  const { holds, leftovers } = after(STORE, { type: 'persisted', targets, version: 5 }).cluster;
  const covering = [expect.objectContaining({ node: 'n1', slots: '0-9' })];
  expect([holds, leftovers]).toEqual(isDoubted ? [covering, []] : [[], covering]);
});

test.for([
  ['store', 'No disk.'],
  ['cache', undefined],
])('a target of a %s that could not persist its copy', ([purpose, doubt]) =>
  expect(doubtAbout({ ...STORE, purpose }, HANDOVER, new Map([['n2', 'No disk.']]))).toBe(doubt),
);

test.for([
  [{}, true, 'moved'],
  [{}, false, undefined],
  [{ trustedUsers: ['ops'] }, true, undefined],
  [{ seal: { state: 'due' } }, true, undefined],
  [{ purpose: 'cache', trustedUsers: ['ops'] }, false, 'cache'],
])('with %o and an owner that is intact: %s, the reason is %s', ([facts, ownerIntact, reason]) =>
  expect(reasonToDeleteMoved({ ...STORE, ...facts }, ownerIntact)).toBe(reason),
);

test.for([
  [{}, 'flush'],
  [{ node: 'n2' }, 'by-name'],
  [{ hasOtherKeys: true }, 'by-name'],
  [{ isTarget: true }, 'by-name'],
  [{ knowsEveryKey: false }, 'sweep'],
  [{ reason: undefined }, 'sweep'],
])('a source with %o is cleaned up by %s', ([facts, way]) =>
  expect(howToDeleteMoved(STORE, { node: 'n1', reason: 'moved', knowsEveryKey: true, ...facts })).toBe(way),
);

test.for([
  [{}, undefined, undefined],
  [{ failure: 'Down.' }, true, [{ node: 'n1', reason: 'Down.' }]],
  [{ doubt: 'Restarted.' }, undefined, [{ node: 'n1', reason: 'Restarted.' }]],
])('a clean-up that ends with %o', ([outcome, needsSweep, notCleanedUp]) => {
  const { cluster, record, report } = after(STORE, { type: 'cleaned-up', node: 'n1', version: 5, ...outcome });
  expect([cluster.nodes[0].needsSweep, report.notCleanedUp, record.handovers]).toEqual([needsSweep, notCleanedUp, []]);
});
