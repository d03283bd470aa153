// What is done to the operator's own users: the seal, the denial of PSYNC, and the saves that go with them.
import { describe, expect, test } from 'vitest';
import { decidePsync } from '../psync.ts';
import { needsOperatorToSave, saveToRepeat } from '../saves.ts';
import { aCluster, aMapHead, aMemory, anAcl, aNode, aReplica, aServer, stepsOf } from '../test-builders.ts';
import { checkDirectClients } from './direct-clients.ts';
import { keepSealed } from './keep-sealed.ts';
import { sealObstacles } from './obstacles.ts';
import { decideUnseal } from './open-server.ts';
import { decideSeal, firstSeal } from './seal-server.ts';

const A = { id: 'n1', url: 'a:6379' };
const DEFAULT = 'default on nopass ~* &* +@all';
const APP = 'app on #1 ~app:* &news +@all';
const SEALED_DEFAULT = 'default on nopass ~slotwise:* &slotwise:* &__sentinel__:hello +@all';
const COORDINATOR = 'slotwise-coordinator off ~* &* +@all';
const notes = (since = 'a:0', ...more) => ['slotwise-notes off', `~since:${since}`, ...more].join(' ');
const SEALED = [SEALED_DEFAULT, 'app on #1 +@all', COORDINATOR, notes()];
const FORMER_RIGHTS = [
  { user: 'default', keys: ['~*'], channels: ['&*'], selectors: [] },
  { user: 'app', keys: ['~app:*'], channels: ['&news'], selectors: [] },
];
const ON_RECORD = {
  ...A,
  address: 'redis://a:6379',
  formerRights: FORMER_RIGHTS,
  defaultSwitchedOff: false,
  needsSave: false,
};
const sealed = (change) => aCluster({ seal: { state: 'sealed', servers: [ON_RECORD] }, ...change });
const listing = (...whole) => ({
  keyMapping: { type: 'crc16', spread: { 0: ['*'], ...Object.fromEntries(whole.map((db) => [db, []])) } },
});

/** Each ACL SETUSER as a line, without the notes and the rules that only clear what was there. */
const linesOf = (setUsers) =>
  setUsers
    .filter(([user]) => user !== 'slotwise-notes')
    .map((rules) => rules.filter((rule) => !/^(reset|clear)/.test(rule)).join(' '));

describe('sealing a server', () => {
  const LOGIN = 'default ~slotwise:* &slotwise:* &__sentinel__:hello';
  const OPERATOR = 'slotwise-operator on nopass +@all ~slotwise:* &slotwise:* &__sentinel__:hello';

  test.for([
    ["takes keys and channels, and leaves the login ours and Sentinel's", {}, anAcl([DEFAULT, APP]), [LOGIN, 'app']],
    ['spares a trusted user', { trustedUsers: ['app'] }, anAcl([DEFAULT, APP]), [LOGIN]],
    ['spares our own users, and a default that is off', {}, anAcl(['default off ~* &* +@all', COORDINATOR]), []],
    [
      'takes the keys of a selector',
      {},
      anAcl([SEALED_DEFAULT, 'app on +ping (~a:* +get)']),
      ['app (resetchannels +get)'],
    ],
    [
      'leaves the other databases where ACLs can name them',
      {},
      anAcl([SEALED_DEFAULT, APP], { databases: 3 }),
      ['app (~app:* resetchannels db=1,2 +@all)'],
    ],
    [
      'leaves only the databases that are not listed',
      listing(1),
      anAcl([SEALED_DEFAULT, APP], { databases: 3 }),
      ['app (~app:* resetchannels db=2 +@all)'],
    ],
    ['spares a user of another database', listing(1), anAcl(['app on ~* db=2 +@all'], { databases: 3 }), []],
    ['seals a user of a listed database', listing(2), anAcl(['app on ~* db=2 +@all'], { databases: 3 }), ['app']],
    ['switches default off beside an AOF', {}, anAcl([DEFAULT], { hasAof: true }), [OPERATOR, 'default off']],
    ['does not if default is trusted', { trustedUsers: ['default'] }, anAcl([DEFAULT], { hasAof: true }), []],
    [
      'gives default its keys back if an AOF is turned on later',
      sealed(),
      anAcl(SEALED, { hasAof: true }),
      [OPERATOR, 'default off', 'default ~* &*'],
    ],
    [
      'gives a user that is trusted later its rights back',
      sealed({ trustedUsers: ['app'] }),
      anAcl(SEALED),
      ['app ~app:* &news'],
    ],
  ])('%s', ([, cluster, acl, lines]) => expect(linesOf(decideSeal(aCluster(cluster), A, acl).setUsers)).toEqual(lines));

  const keeping = (databases) => `app on #1 +@all (~app:* resetchannels db=${databases} +@all)`;
  test.for([
    ['nothing new', listing(1), [1], keeping('2,3'), [], [1]],
    [
      'a database that is listed later',
      listing(1, 2),
      [1],
      keeping('2,3'),
      ['app (~app:* resetchannels db=3 +@all)'],
      [1, 2],
    ],
    [
      'one that is no longer listed',
      listing(2),
      [1, 2],
      keeping('3'),
      ['app (~app:* resetchannels db=1,3 +@all)'],
      [2],
    ],
    [
      'the last one that is no longer listed',
      {},
      [1],
      keeping('2,3'),
      ['app (~app:* resetchannels db=1,2,3 +@all)'],
      undefined,
    ],
    ['rights that the operator has narrowed', listing(1), [1], keeping('3'), [], [1]],
    [
      'a user that is trusted as one is listed',
      { ...listing(1), trustedUsers: ['app'] },
      undefined,
      keeping('1,2,3'),
      ['app ~app:* &news'],
      [1],
    ],
  ])('keeps the former rights on record through %s', ([, change, closedDatabases, user, lines, closedAfter]) => {
    const cluster = aCluster({ ...change, seal: { state: 'sealed', servers: [{ ...ON_RECORD, closedDatabases }] } });
    const { setUsers, server, settled = server } = decideSeal(cluster, A, anAcl([user, notes()], { databases: 4 }));
    expect(linesOf(setUsers)).toEqual(lines);
    expect(server.closedDatabases ?? []).toEqual(expect.arrayContaining(closedDatabases ?? []));
    expect([settled.formerRights, settled.closedDatabases]).toEqual([FORMER_RIGHTS, closedAfter]);
  });

  test.for([
    ['is not done in an open cluster', aCluster(), [DEFAULT], {}, []],
    ['is not done twice', sealed(), SEALED, { isSealed: true }, []],
    ['is finished by each new coordinator', sealed(), SEALED, {}, ['seal']],
    ['is done again after a restart', sealed(), [DEFAULT, APP], { isSealed: true }, ['seal']],
    [
      "stores a new user's rights before it takes them",
      sealed(),
      [...SEALED, 'new on ~* +@all'],
      { isSealed: true },
      ['commit', 'seal'],
    ],
  ])('%s', ([, cluster, users, memory, steps]) =>
    expect(stepsOf(keepSealed(cluster, A, aServer('a', { acl: anAcl(users) }), aMemory(memory)))).toEqual(steps),
  );
});

test.for([
  ['gives each user its rights back', sealed(), SEALED, {}, ['default ~* &*', 'app ~app:* &news']],
  ['leaves a user that the operator has given rights since', sealed(), ['app on ~other:* +@all', COORDINATOR], {}, []],
  [
    'switches default on again',
    sealed(),
    ['default off ~* &* +@all', 'slotwise-operator on', COORDINATOR],
    {},
    ['default on'],
  ],
  ['leaves one that was never sealed', sealed(), [DEFAULT], {}, undefined],
  ['leaves one that another cluster has taken', sealed(), SEALED, { clusterId: 'c2' }, undefined],
  ['leaves one that an earlier cluster sealed', aCluster(), SEALED, {}, undefined],
])('opening a server %s', ([, cluster, users, head, lines]) => {
  const changes = decideUnseal(cluster, A, aServer('a', { acl: anAcl(users), head: aMapHead(head) }));
  expect(changes && linesOf(changes.setUsers)).toEqual(lines);
});

describe('outside clients', () => {
  const client = (activity, change) => ({
    address: 'z:1',
    name: '',
    user: 'default',
    database: 0,
    lastCommand: 'get',
    activity,
    ...change,
  });
  const useOf = (change) => ({ ...anAcl([DEFAULT, APP]), clients: [], keyspace: [], ...change });
  const OTHER_DATABASE = { keyspace: [{ database: 1, keys: 5 }] };
  const TRUSTED = { trustedUsers: ['app'] };

  test.for([
    ['one that uses keys', { clients: [client('keys')] }, {}, ['data-client'], 'sealed'],
    ['one that subscribes', { clients: [client('channels')] }, {}, ['data-client'], 'sealed'],
    ['a trusted one', { clients: [client('keys', { user: 'app' })] }, TRUSTED, [], 'sealed'],
    ['a monitor and a replica', { clients: [client('other'), client('replica')] }, {}, [], 'sealed'],
    [
      'those two as default beside an AOF',
      { hasAof: true, clients: [client('other'), client('replica')] },
      {},
      ['replication', 'monitor'],
      'due',
    ],
    [
      'one that is yet to sign in beside an AOF',
      { hasAof: true, clients: [client('other', { lastCommand: 'nothing' })] },
      {},
      [],
      'sealed',
    ],
    ['keys in another database', OTHER_DATABASE, {}, ['other-database'], 'due'],
    ['keys in a listed database', OTHER_DATABASE, listing(1), [], 'sealed'],
    [
      'a client of a listed database',
      { databases: 16, clients: [client('keys', { database: 1 })] },
      listing(1),
      ['data-client'],
      'sealed',
    ],
    [
      'such keys with a trusted client',
      { ...OTHER_DATABASE, clients: [client('keys', { user: 'app', database: 1 })] },
      TRUSTED,
      [],
      'sealed',
    ],
    [
      'such keys where ACLs can name databases',
      { ...OTHER_DATABASE, databases: 16, clients: [client('keys', { database: 1 })] },
      {},
      [],
      'sealed',
    ],
  ])("a plan's seal and a new cluster's, with %s", ([, use, cluster, kinds, state]) => {
    expect(sealObstacles(aCluster(cluster), 'n1', useOf(use)).map(({ kind }) => kind)).toEqual(kinds);
    expect(firstSeal(aCluster(cluster), [A], [useOf(use)]).seal.state).toBe(state);
  });

  test.for([
    ['none', {}, {}, [], []],
    ['one at work', { clients: [client('keys')] }, {}, ['warn'], ['fail']],
    ['a trusted one', { clients: [client('keys', { user: 'app' })] }, TRUSTED, ['warn'], ['warn']],
    ['keys in another database', OTHER_DATABASE, {}, ['warn'], ['warn']],
    ['keys in a listed database', OTHER_DATABASE, listing(1), [], []],
  ])('a new replica and a switchover, with %s', ([, use, cluster, ...expected]) => {
    const verdictsOn = (occasion) =>
      checkDirectClients(aCluster(cluster), 'n1', useOf(use), occasion).map(({ verdict }) => verdict);
    expect(['failover', 'switchover'].map(verdictsOn)).toEqual(expected);
  });
});

describe('PSYNC', () => {
  const noted = (list) => `~${list}:${Buffer.from('repl').toString('hex')}`;
  const WAITS = { replicas: [aReplica('b')], waitsForReplica: true };
  const DENIED = ['repl on -@all +sync', notes('a:0', noted('lostPsync'), noted('gotSync'))];

  test.for([
    [
      'is taken from others once writes wait',
      WAITS,
      ['repl on +@all', COORDINATOR],
      ['repl +@all -psync', 'end links'],
    ],
    [
      'is replaced by SYNC for a user that had only that',
      WAITS,
      ['repl on -@all +psync'],
      ['repl -@all +sync', 'end links'],
    ],
    ['is not taken twice', WAITS, DENIED, []],
    [
      'has its links ended after a crash in between',
      WAITS,
      ['repl on +@all -psync', notes('a:0', noted('stillLinked'))],
      ['end links'],
    ],
    ['stays denied while a replica is only lost', { replicas: [aReplica('b')] }, DENIED, []],
    ['is given back as it was once the node has no replicas', {}, DENIED, ['repl -@all +psync']],
    ['stays denied if that was the operator', {}, ['repl on +@all -psync', notes()], []],
  ])('%s', ([, node, users, expected]) => {
    const effects = decidePsync(aCluster(), aNode(node), anAcl(users)).flatMap((action) => action.effects);
    expect(effects.flatMap(({ changes }) => (changes ? linesOf(changes.setUsers) : 'end links'))).toEqual(expected);
  });
});

test.for([
  ['never saved', [notes('a:0')], 0, undefined, false],
  ['saved only before our changes', [notes('a:2')], 2, undefined, false],
  ['saved a server that we have not changed', [], 2, undefined, false],
  ['saved since our changes', [notes('a:2')], 3, 'ACL SAVE', false],
  ['reset the statistics', [notes('a:2')], 0, undefined, false],
  ['saved, and the server has restarted', [notes('former:2')], 0, undefined, true],
  ['saved again after that restart', [notes('former:2')], 2, 'ACL SAVE', false],
  ['may have saved the seal of an earlier release', [COORDINATOR], 0, undefined, true],
])('who has to save if the operator has %s', ([, users, saves, repeated, isLeftToOperator]) => {
  const acl = anAcl(users, { saves });
  expect([saveToRepeat(acl), needsOperatorToSave(acl)]).toEqual([repeated, isLeftToOperator]);
});
