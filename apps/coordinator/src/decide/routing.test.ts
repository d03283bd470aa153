import { describe, expect, test } from 'vitest';
import { checkCrossSlot } from './cross-slot.ts';
import { changeRouting } from './routing.ts';
import { aCluster, aNode, NOW, outcomeOf } from './test-builders.ts';

const SPLIT = { nodes: [aNode({ slots: '0' }), aNode({ id: 'n2', slots: '1-16383' })] };
const GROUPED = { type: 'crc16', groups: { users: ['user:*'] } };
const spreading = (spread) => ({ keyMapping: { type: 'crc16', spread } });

describe('a change of routing', () => {
  const REGROUP = { keyMapping: GROUPED };
  const MIGRATING = { migration: { id: 'm', state: 'running' } };

  test.for([
    ['sets groups while one node owns every slot', {}, REGROUP, {}, 'Key mapping changed'],
    ['spreads keys while one node owns every slot', {}, spreading({ 0: ['a*'] }), {}, 'Key mapping changed'],
    ['lists a database on a split cluster', SPLIT, spreading({ 1: [] }), {}, 'Key mapping changed'],
    ['unlists one there', { ...SPLIT, ...spreading({ 0: ['*'], 1: [] }) }, spreading({}), {}, 'Key mapping changed'],
    ['cannot spread other keys as it lists one', SPLIT, spreading({ 0: ['a*'], 1: [] }), {}, 'cluster-split'],
    ['does nothing if all is as asked', SPLIT, { keyMapping: { type: 'crc16' }, trial: false }, {}, undefined],
    ['cannot set groups once the cluster is split', SPLIT, REGROUP, {}, 'cluster-split'],
    ['cannot set them while keys are held', { holds: [{ node: 'n2' }] }, REGROUP, {}, 'node-not-empty'],
    ['cannot set them while a sweep is due', { nodes: [aNode({ needsSweep: true })] }, REGROUP, {}, 'node-not-empty'],
    ['cannot set them during a migration', {}, REGROUP, MIGRATING, 'migration-in-progress'],
    ['cannot change the type', {}, { keyMapping: { type: 'twemproxy' } }, {}, 'invalid-request'],
    ['begins a trial on one node', {}, { trial: true }, {}, 'Trial begun'],
    ['cannot begin one on a split cluster', SPLIT, { trial: true }, {}, 'cluster-split'],
    ['ends one even during a migration', { trial: true }, { trial: false }, MIGRATING, 'Trial ended'],
  ])('%s', ([, cluster, request, context, expected]) =>
    expect(outcomeOf(() => changeRouting(aCluster(cluster), request, context.migration)?.reason)).toBe(expected),
  );
});

describe('the check for commands over several slots', () => {
  const saw = (lastSeenAt, more = {}) => ({
    trialRecord: {
      commands: [{ command: 'SUNION', keys: ['user:*:a', 'user:*:b'], sameSlot: false, lastSeenAt, ...more }],
    },
  });

  test.for([
    ['is not made without a trial', {}, undefined],
    ['passes a trial that saw none', { trial: true }, 'pass'],
    ['fails a trial that saw one', { trial: true, ...saw(NOW) }, 'fail'],
    ['fails after an aborted split has ended the trial', saw(NOW), 'fail'],
    ['passes once a group covers it', { trial: true, keyMapping: GROUPED, ...saw(NOW) }, 'pass'],
    ['passes once its keys are at home', { ...spreading({ 0: ['page:*'] }), ...saw(NOW) }, 'pass'],
    ['fails if some of them are spread', { ...spreading({ 0: ['*:a'] }), ...saw(NOW) }, 'fail'],
    ['passes it in a whole database', { ...spreading({ 1: [] }), ...saw(NOW, { db: 1 }) }, 'pass'],
    ['passes a transaction that its client splits', saw(NOW, { command: 'MULTI', split: true }), 'pass'],
    ['forgets it after a week', { trial: true, ...saw(NOW - 8 * 86_400_000) }, 'pass'],
    ['is not made on a split cluster', { ...SPLIT, ...saw(NOW) }, undefined],
    [
      'does not keep a cache from giving slots back',
      { nodes: [aNode(), aNode({ slots: '', lentSlots: '0' })], ...saw(NOW) },
      undefined,
    ],
  ])('%s', ([, cluster, verdict]) => expect(checkCrossSlot(aCluster(cluster), NOW)[0]?.verdict).toBe(verdict));
});
