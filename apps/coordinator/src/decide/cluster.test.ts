import { describe, expect, test } from 'vitest';
import { withNode, withPrimary } from '../model/cluster.ts';
import { passwordRule } from '../model/user-names.ts';
import { assertMayFailOver, lendSlots } from './cache-failover.ts';
import { decideCluster } from './cluster.ts';
import { commitFreeze, isFenced, isFreezeActive, slotListsAfter } from './freezes.ts';
import { allowPassword, announcePassword, withdrawExpiredPasswords } from './passwords.ts';
import { serversToCheck } from './servers-to-check.ts';
import { fillsVacancy, isOursToClaim, rivalUsers } from './terms.ts';
import {
  aCluster,
  ago,
  aMapHead,
  aMemory,
  aNode,
  aReplica,
  aServer,
  aUser,
  dataUser,
  NOW,
  outcomeOf,
} from './test-builders.ts';

const DAY = 86_400_000;
const FREEZE = { id: 'f', owner: 'task', node: 'n1', user: dataUser(5), slots: '0-9', deadline: NOW + 1 };
const UP = { status: 'up', passing: true, since: 0 };
const silentFor = (ms) => ({ status: 'down', passing: false, since: 0, silentSince: 1e6 - ms });
const twoNodes = (n1, change) =>
  aCluster({
    nodes: [aNode({ slots: '0-99', ...n1 }), aNode({ id: 'n2', slots: '100-16383', primary: { runId: 'z' } })],
    ...change,
  });
const contextOf = ({ n1 = UP, n2 = UP, ...change } = {}) => ({
  ...{ livenessOf: (id) => ({ n1, n2 })[id], keysOf: () => undefined, freezeOwners: new Set(['task']) },
  ...{ isMigrating: false, failoverAfterMs: 30_000, now: NOW, elapsed: 1e6, ...change },
});

describe('a cluster as a whole', () => {
  const CACHE = { purpose: 'cache', seal: { state: 'sealed', servers: [] } };
  const LENDER = { slots: '', lentSlots: '0-99' };
  const DUE = { seal: { state: 'due', servers: [] } };
  const SENTINEL = { sentinel: { name: 'main' } };

  test.for([
    ['needs nothing if all is well', {}, {}, {}, []],
    ['keeps a freeze that is wanted', {}, { freezes: [FREEZE] }, {}, []],
    ['thaws a freeze whose owner is gone', {}, { freezes: [FREEZE] }, { freezeOwners: new Set() }, ['undo freeze']],
    ['thaws a freeze at its deadline', {}, { freezes: [FREEZE] }, { now: NOW + 1 }, ['undo freeze']],
    ['does nothing while it is outdated', { needsSweep: true }, { outdated: { version: 11 } }, {}, []],
    ['sweeps a node', { needsSweep: true }, {}, {}, ['settle leftover keys']],
    ['does not sweep beside a migration', { needsSweep: true }, {}, { isMigrating: true }, []],
    ['does not sweep a store while an owner is away', { needsSweep: true }, {}, { n2: silentFor(0) }, []],
    ['sweeps a cache all the same', { needsSweep: true }, CACHE, { n2: silentFor(0) }, ['settle leftover keys']],
    ["never lends a store's slots", {}, {}, { n1: silentFor(500_000) }, []],
    ["waits before it lends a cache's slots", {}, CACHE, { n1: silentFor(29_999) }, []],
    ['lends them after a long silence', {}, CACHE, { n1: silentFor(30_000) }, ['spread the slots']],
    ['does not lend those of a node that answers with errors', {}, CACHE, { n1: { status: 'down' } }, []],
    ['leaves Sentinels more time', SENTINEL, CACHE, { n1: silentFor(60_000) }, ['follow the Sentinels']],
    ['gives lent slots back to a node that is steady', LENDER, CACHE, {}, ['slots back']],
    ['does not give them to one that has only just returned', LENDER, CACHE, { n1: { ...UP, since: 1e6 - 1 } }, []],
    ['ends the loan if the node has since been given no weight', { ...LENDER, weight: 0 }, CACHE, {}, ['end the loan']],
    [
      'stores a key count that has drifted',
      { keysSeen: 1000 },
      {},
      { keysOf: (id) => (id === 'n1' ? 1101 : 0) },
      ['key counts'],
    ],
    ['does not write for a small drift', { keysSeen: 1000 }, {}, { keysOf: (id) => (id === 'n1' ? 1100 : 10) }, []],
    [
      'forgets a tombstone after a week',
      {},
      { tombstones: [{ since: ago(7 * DAY) }, { since: ago(6 * DAY) }] },
      {},
      ['forget'],
    ],
    ['withdraws a password whose time is up', {}, { otherPasswords: [{ until: ago(0) }] }, {}, ['withdraw']],
    ['seals itself when that is due', {}, DUE, {}, ['seal']],
    ['leaves the seal to a migration', {}, DUE, { isMigrating: true }, []],
  ])('%s', ([, n1, change, context, goals]) =>
    expect(decideCluster(twoNodes(n1, change), contextOf(context)).map(({ goal }) => goal)).toEqual(
      goals.map((words) => expect.stringContaining(words)),
    ),
  );

  test.for([
    ['may be lent while half of the nodes are steady', {}, {}, undefined],
    ['stay if it may be the coordinator that is cut off', {}, { n2: silentFor(0) }, 'node-unreachable'],
    ['stay below minLiveNodes', { minLiveNodes: 2 }, {}, 'node-unreachable'],
    ['stay if it has answered meanwhile', {}, { n1: UP }, 'illegal-transition'],
  ])("a dead node's slots %s", ([, change, context, expected]) => {
    const health = contextOf({ n1: silentFor(30_000), ...context });
    expect(outcomeOf(() => assertMayFailOver(twoNodes({}, { ...CACHE, ...change }), ['n1'], health))).toBe(expected);
  });

  test('a node that lends its slots gets back only its own, and counts as restarted', () => {
    const before = withNode(twoNodes({}, CACHE), 'n2', { lentSlots: '50-99' });
    expect(lendSlots(before, before, ['n1']).nodes[0]).toMatchObject({ lentSlots: '0-49', primary: { runId: '' } });
  });
});

describe('a freeze', () => {
  test('cannot be committed from its deadline on, although no timer has yet told its owner', () =>
    expect([NOW, NOW + 1].map((now) => isFreezeActive(FREEZE, new Set(['task']), now))).toEqual([true, false]));

  const users = (former) => ({ users: [aUser(dataUser(5)), aUser(dataUser(4), former)] });
  test.for([
    ['once the former user is retired', aServer('a', users({ active: false })), [dataUser(4)], true],
    ['not while that user only looks retired', aServer('a', users({ active: false })), [], false],
    ['not after ACL LOAD has brought it back', aServer('a', users()), [dataUser(4)], false],
    ['not by a reading from before the new user', aServer('a', { users: [] }), [], false],
    ['not on another process', aServer('a2'), [], false],
  ])('is fenced %s', ([, seen, retired, expected]) =>
    expect(isFenced('c1', aNode(), dataUser(5), seen, aMemory({ retired: new Set(retired) }))).toBe(expected),
  );

  const frozen = twoNodes({}, { freezes: [FREEZE] });
  const ends = {
    runIds: new Map(Object.entries({ n1: 'a', n2: 'z' })),
    promotionIds: new Map(Object.entries({ n1: '', n2: '' })),
  };
  const commit = (cluster) =>
    commitFreeze(cluster, 'f', slotListsAfter(frozen, { from: 'n1', gains: new Map([['n2', [0, 1]]]) }), ends);

  test('hands its slots over', () =>
    expect(commit(frozen)).toMatchObject({ freezes: [], nodes: [{ slots: '2-99' }, { slots: '0-1,100-16383' }] }));

  test.for([
    ['its source has restarted', 'n1', { runId: 'a2' }],
    ['its target is failing over', 'n2', { runId: '' }],
    ['its target has been a replica', 'n2', { promotionId: 'other' }],
  ])('is not committed if %s', ([, id, change]) =>
    expect(() => commit(withPrimary(frozen, id, change))).toThrow(`Node ${id} restarted`),
  );

  test.for([
    ['its end', (cluster) => ({ ...cluster, freezes: [] }), ['n1'], []],
    ['a new user', (cluster) => withPrimary(cluster, 'n2', { user: dataUser(11) }), ['n2'], []],
    ['a new replica', (cluster) => withNode(cluster, 'n2', { replicas: [aReplica('b')] }), ['n2'], ['n2']],
    ['a key count', (cluster) => withNode(cluster, 'n2', { keysSeen: 1 }), [], []],
  ])('has only the servers checked that %s concerns', ([, change, ...expected]) => {
    const { primaries, replicas } = serversToCheck(frozen, change(frozen));
    expect([primaries, replicas].map((nodes) => nodes.map(({ id }) => id))).toEqual(expected);
  });
});

describe('rotating the password', () => {
  const rotate = (cluster, password, graceMs) =>
    announcePassword(password, ago(-graceMs))(allowPassword(password, NOW)(cluster).cluster).cluster;

  test('a rotation with a short grace also shortens that of earlier passwords', () => {
    const cluster = rotate(rotate(aCluster(), 'second', DAY), 'third', 1000);
    expect(cluster).toMatchObject({ password: 'third', passwordVersion: 3 });
    expect(cluster.otherPasswords).toEqual(
      ['secret', 'second'].map((each) => ({ rule: passwordRule(each), until: ago(-1000) })),
    );
    expect([999, 1000].map((ms) => withdrawExpiredPasswords(NOW + ms)(cluster).cluster.otherPasswords.length)).toEqual([
      2, 0,
    ]);
  });

  test.for([
    ['with too many in their grace period', { otherPasswords: new Array(16).fill({}) }, 'limit-exceeded'],
    ['on an outdated cluster', { outdated: { version: 11 } }, 'node-map-newer'],
  ])('it is refused %s', ([, change, code]) => expect(outcomeOf(() => rotate(aCluster(change), 'next', 0))).toBe(code));
});

describe('a coordinator', () => {
  test.for([
    ['takes the lead as soon as the lease has run out', { sinceOwnDelayMs: Infinity }, true],
    ['gives the leader time if its own renewal was late too', { forMs: 749 }, false],
    ['gives it only half a lease', { forMs: 750 }, true],
    ['does not wait for itself', { wasOurs: true }, true],
  ])('%s', ([, change, expected]) =>
    expect(fillsVacancy({ forMs: 0, wasOurs: false, sinceOwnDelayMs: 0, ...change }, 1500)).toBe(expected),
  );

  test.for([
    ['any other process, on SQLite', ['2-other', '2-us'], false, false, ['2-other']],
    ['no predecessor on a shared database', ['2-other'], true, true, []],
    ['no higher term from before a restore of that database', ['9-other'], true, false, []],
    ['whoever has deleted its user there, and has as high a term', ['3-other'], true, true, ['3-other']],
    ['nobody while its own user is there', ['3-us', '4-other'], true, true, []],
  ])('suspects %s of being a rival', ([, terms, isDatabaseShared, wasClaimed, rivals]) => {
    const nameOf = (term) => `slotwise-c1-term-${term}`;
    const seen = aServer('a', { users: terms.map((term) => aUser(nameOf(term))) });
    expect(rivalUsers(seen, 'c1', { term: { number: 3, holder: 'us' }, isDatabaseShared, wasClaimed })).toEqual(
      rivals.map(nameOf),
    );
  });

  test("claims no server that is another cluster's or ahead of its database", () => {
    const heads = [{}, { clusterId: 'c2', released: true }, { clusterId: 'c2' }, { version: 11 }];
    expect(heads.map((head) => isOursToClaim(aCluster(), 'n1', aServer('a', { head: aMapHead(head) })))).toEqual([
      true,
      true,
      false,
      false,
    ]);
  });
});
