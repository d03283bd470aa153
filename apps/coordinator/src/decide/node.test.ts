import { describe, expect, test } from 'vitest';
import { Published } from '../model/published.ts';
import { passwordRule } from '../model/user-names.ts';
import { endWriteBlock, noteStartAsReplica } from './any-server.ts';
import { decideNode } from './node.ts';
import {
  aCluster,
  aFollower,
  after,
  ago,
  aMapHead,
  aMemory,
  aNode,
  aReplica,
  aServer,
  at,
  aUser,
  dataUser,
  EMPTY,
  NOW,
  OBSERVER,
  outcomeOf,
  statesOf,
  stepsOf,
} from './test-builders.ts';
import { decideTombstone } from './tombstone.ts';

function decide({ node: change, cluster: clusterChange, seen: seenChange, runId = 'a', memory, states, owner }) {
  const node = aNode(change);
  const cluster = aCluster({ nodes: [node], ...clusterChange });
  const seen = aServer(runId, seenChange);
  const returned = runId === node.primary.runId ? undefined : { seen, since: 1000 };
  const replication = { stateOf: statesOf(states), returned, downAfterMs: 3000, elapsed: 3000 };
  const actions = decideNode({
    published: new Published(cluster),
    node,
    seen,
    memory: aMemory(memory),
    ownerOf: () => owner,
    now: NOW,
    replication,
  });
  return { actions, steps: stepsOf(actions), node: after(cluster, actions).nodes[0], cluster: after(cluster, actions) };
}
const stepsFor = (situation) => outcomeOf(() => decide(situation).steps);
const withUsers = (...users) => ({ users: [aUser(dataUser(5)), aUser(OBSERVER), ...users] });
const CACHE = { purpose: 'cache' };
const AWAY = { url: 'b:6379', formerRunId: 'b', cutOffBefore: { version: 5, count: 40 } };
const WORKER = aUser('slotwise-c1-worker-x');

describe('the server that the map names', () => {
  const retired = { seen: withUsers(aUser(dataUser(4), { active: false, enabled: false })) };
  const remembered = { retired: new Set([dataUser(4)]) };
  const replicated = { replicas: [AWAY], countsWrites: true };

  test.for([
    ['is left alone if all is well', {}, []],
    [
      'gets the map before its former user is retired',
      { seen: { head: aMapHead({ version: 9 }), ...withUsers(aUser(dataUser(4))) } },
      ['store-map', 'retire-users'],
    ],
    [
      'is not offered a map twice in one check',
      { seen: { head: aMapHead({ version: 9 }) }, memory: { mapOffered: 10 } },
      [],
    ],
    ['keeps a user that is about to be published', { seen: withUsers(aUser(dataUser(11))) }, []],
    ['has a user retired again if this process has not done so', retired, ['retire-users']],
    ['keeps a retired user between lists of its clients', { ...retired, memory: remembered }, []],
    [
      'loses a retired user once that has no clients',
      { ...retired, memory: { ...remembered, mayListClients: true } },
      ['delete-unused-users'],
    ],
    [
      'does no tidying during a freeze',
      { ...retired, memory: { ...remembered, mayListClients: true }, cluster: { freezes: [{ slots: '1' }] } },
      [],
    ],
    ["loses an earlier task's worker user", { seen: withUsers(WORKER) }, ['delete-users']],
    ["keeps the running task's worker user", { seen: withUsers(WORKER), memory: { workerUser: WORKER.name } }, []],
    ['gets new users if it has lost them', { seen: { users: [] } }, ['fence']],
    [
      'gets a coming password without a fence',
      { cluster: { otherPasswords: [{ rule: passwordRule('next') }] } },
      ['set-passwords'],
    ],
    ['is fenced to withdraw a password', { cluster: { password: 'next' } }, ['fence']],
    [
      'is left alone while the database is outdated',
      { cluster: { outdated: { version: 12 } }, seen: { users: [] } },
      [],
    ],
    ["is refused with another cluster's map", { seen: { head: aMapHead({ clusterId: 'c2' }) } }, 'node-foreign'],
    ['begins a reign behind a fence when it gets replicas', { node: { replicas: [AWAY] } }, ['begin-reign', 'fence']],
    [
      'begins a reign when its position was evicted',
      { node: replicated, seen: { position: { count: 3 } } },
      ['begin-reign', 'fence'],
    ],
    [
      'begins a reign when a loss is accepted',
      { node: { ...replicated, lossAcceptedAt: 9 }, seen: { position: at(50) } },
      ['begin-reign', 'fence'],
    ],
    ['begins none while its disk has failed', { node: replicated, seen: { refusesWrites: 'disk' } }, []],
    ['keeps no position in a cache', { node: { replicas: [AWAY] }, cluster: CACHE }, []],
    [
      'has the writes of others counted',
      { node: replicated, seen: { position: at(50), writes: 3 } },
      ['advance-position'],
    ],
    ['is left idle if it is idle', { node: replicated, seen: { position: at(50) } }, []],
  ])('%s', ([, situation, expected]) => expect(stepsFor(situation)).toEqual(expected));

  test.for([
    ['a later map', { head: aMapHead({ version: 11 }) }, 11],
    ['a user of a much later map', withUsers(aUser(dataUser(12))), 12],
  ])('shows by %s that the database is outdated', ([, seen, version]) =>
    expect(decide({ seen }).cluster.outdated).toMatchObject({ version }),
  );

  test('has a flush recorded before it gets the map again', () =>
    expect(decide({ node: { keysSeen: 100 }, seen: { keys: 0, head: undefined } })).toMatchObject({
      steps: ['commit'],
      node: { keysLost: { keysBefore: 100, keysAfter: 0 } },
    }));
});

describe('a server that returns', () => {
  const back = (situation) => ({ runId: 'a2', ...situation, seen: { users: [], ...situation.seen } });
  const SERVES = ['confirm-primary', 'fence'];
  const EMPTIED = ['confirm-primary', 'empty', 'fence'];
  const REIGNS = ['confirm-primary', 'begin-reign', 'fence'];
  const successor = (isSuccessorWhole) => ({
    primary: { runId: '', successor: 'a2', isSuccessorWhole },
    replicas: [AWAY],
  });
  const atCount = (count) => ({ node: { replicas: [AWAY] }, seen: { position: at(count) } });
  const tombstones = (ms) => ({ tombstones: [{ id: 'n1', since: ago(ms) }] });

  test.for([
    ["serves a store's keys again", {}, SERVES],
    ['first retires the users that a saved configuration brought back', { seen: withUsers() }, ['retire-users']],
    ['is emptied in a cache', { cluster: CACHE }, EMPTIED],
    ["keeps a cache's keys if it was promoted", { cluster: CACHE, node: successor(true) }, SERVES],
    ["is not emptied of somebody else's keys", { cluster: CACHE, seen: { head: undefined } }, 'node-not-empty'],
    [
      'is emptied of what was written since it started empty',
      { cluster: CACHE, seen: { head: undefined, justStartedEmpty: true } },
      EMPTIED,
    ],
    ["is refused with another node's data", { seen: { head: aMapHead({ storedOn: 'n2' }) } }, 'node-duplicate'],
    ["is refused if it is another node's process", { owner: { cluster: 'shop', node: 'n2' } }, 'node-duplicate'],
    ["is refused as somebody's replica", { seen: { replicaOf: 'z:6379' } }, 'node-unsupported'],
    [
      'stops replicating if the node has managed replicas',
      { node: { replicas: [AWAY] }, seen: { replicaOf: 'z:6379' } },
      ['replicate'],
    ],
    [
      'counts as returning if it was a replica for a while',
      { runId: 'a', cluster: CACHE, seen: { promotionId: 'other' } },
      EMPTIED,
    ],
    ['is refused while the database is outdated', { cluster: { outdated: { version: 12 } } }, 'node-map-newer'],
    ['waits a moment for the former primary to refuse clients', { cluster: tombstones(999) }, ['wait']],
    ['does not wait long for that', { cluster: tombstones(1000) }, SERVES],
    [
      'gives way to a replica that is in sync',
      { node: { replicas: [aReplica('b')], waitsForReplica: true }, states: { b: { seen: aFollower('b') } } },
      'node-unreachable',
    ],
    ['waits for a silent replica that may be ahead', atCount(39), 'node-unreachable'],
    ['begins a reign before it serves, if none can be ahead', atCount(40), REIGNS],
    ['waits for nobody once it was promoted', { ...atCount(39), node: successor(true) }, REIGNS],
    [
      'closes the connections of its earlier time as a primary',
      {
        node: successor(true),
        seen: { users: [aUser(dataUser(4), { active: false })] },
        memory: { retired: new Set([dataUser(4)]) },
      },
      ['delete-users'],
    ],
  ])('%s', ([, situation, expected]) => expect(stepsFor(back(situation))).toEqual(expected));

  test('names the command that ends its wait', () =>
    expect(() => decide(back(atCount(39)))).toThrow('slotwise node promote shop n1 --accept-loss-of n1'));

  test('hands over to a replica that is ahead', () =>
    expect(decide(back({ ...atCount(40), states: { b: { seen: aFollower('b') } } })).node.primary).toMatchObject({
      url: 'b:6379',
      successor: 'b',
      isSuccessorWhole: false,
    }));

  test.for([
    ['a failover', successor(true), true],
    ["an operator's promotion", successor(false), false],
    ['a restart', { replicas: [AWAY] }, false],
  ])('says in its reign whether it has every confirmed write, after %s', ([, node, isWhole]) => {
    const { actions, node: served } = decide(back({ ...atCount(45), node }));
    expect(actions[1].effects[0].reign).toMatchObject({
      version: 10,
      runId: 'a2',
      ancestors: [{ runId: 'a', endedAt: 45, isWhole }],
    });
    expect(served).toMatchObject({
      primary: { runId: 'a2', successor: undefined },
      needsSweep: true,
      formerUser: dataUser(5),
    });
  });

  test.for([
    ['not with its keys', { node: { keysSeen: 100, durableVersion: 10 } }, false],
    ['with less than half of its keys', { node: { keysSeen: 201 } }, true],
    [
      'from before keys were moved to it',
      { node: { durableVersion: 10 }, seen: { head: aMapHead({ version: 9 }) } },
      true,
    ],
    [
      'not if it was empty before',
      { node: { durableVersion: 10 }, seen: EMPTY, memory: { emptyAtVersion: 10 } },
      false,
    ],
    ['not in a cache', { node: { keysSeen: 100 }, seen: EMPTY, cluster: CACHE }, false],
    ['still, with data from after an earlier loss', { node: { keysLost: { version: 9, keysBefore: 100 } } }, true],
    ['no longer, with data from before it', { node: { keysLost: { version: 10, keysBefore: 100 } } }, false],
  ])('is reported to have lost keys: %s', ([, situation, isReported]) =>
    expect(decide(back(situation)).node.keysLost !== undefined).toBe(isReported),
  );

  test("has its strays held if it has keys and not the cluster's map", () =>
    expect(decide(back({ node: { slots: '0-99' }, seen: { head: undefined } })).cluster.holds).toMatchObject([
      { node: 'n1', slots: '100-16383' },
    ]));
});

describe('a server that has left', () => {
  const idle = {
    seen: { users: [aUser(dataUser(5), { active: false })] },
    memory: { retired: new Set([dataUser(5)]) },
  };
  const GONE = ['delete-unused-users', 'sign-out', 'commit'];

  test.for([
    [
      'gets a last map, and shuts its clients out',
      { seen: { head: aMapHead({ version: 9 }) } },
      ['store-map', 'retire-users'],
    ],
    [
      'gets no map if it is a replica',
      { seen: { head: aMapHead({ version: 9 }), replicaOf: 'z:6379' } },
      ['retire-users'],
    ],
    ['gets no map once another cluster has it', { seen: { head: aMapHead({ clusterId: 'c2' }) } }, ['retire-users']],
    ['is forgotten once it refuses them', idle, GONE],
    ['gives its clients a moment to hang up', { ...idle, since: 0 }, ['delete-unused-users', 'wait']],
    ['does not keep a successor waiting for that', { ...idle, since: 0, node: { id: 'n1' } }, GONE],
    [
      'keeps its new users if it is back in the cluster',
      { node: { primary: { runId: 'a' } }, seen: { users: [aUser(dataUser(9)), WORKER] } },
      ['commit'],
    ],
    ['is left alone while the database is outdated', { outdated: { version: 12 } }, []],
  ])('%s', ([, { seen, memory, since = 1000, node, outdated }, expected]) => {
    const tombstone = { id: 'n1', url: 'a:6379', user: dataUser(5), since: ago(since) };
    const nodes = [aNode({ id: 'n2', primary: { url: 'z:6379', runId: 'z' }, ...node })];
    const published = new Published(aCluster({ nodes, tombstones: [tombstone], outdated }));
    expect(
      stepsOf(decideTombstone({ published, tombstone, seen: aServer('a', seen), memory: aMemory(memory), now: NOW })),
    ).toEqual(expected);
  });
});

describe('any server', () => {
  const A = { id: 'n1', url: 'a:6379' };
  const demoted = { nodes: [aNode({ primary: { url: 'b:6379' }, replicas: [{ url: 'a:6379' }] })] };

  test.for([
    ['stays during the freeze', { freezes: [{ node: 'n1' }] }, {}, []],
    ['ends if the switchover was undone', {}, {}, ['unblock-writes']],
    ['stays on the former primary', demoted, {}, []],
    ['ends once that is a replica', demoted, { replicaOf: 'b:6379' }, ['unblock-writes']],
    ["stays if it is a later coordinator's", {}, { head: aMapHead({ version: 11 }) }, []],
  ])("a switchover's block on writes %s", ([, cluster, seen, steps]) =>
    expect(stepsOf(endWriteBlock(aCluster(cluster), A, aServer('a', { hasWriteBlock: true, ...seen })))).toEqual(steps),
  );

  test('its start as a replica is noted once, and only on a node with replicas', () => {
    const note = noteStartAsReplica(A, aServer('a'));
    const { cluster } = note(aCluster({ ...demoted, startedAsReplicas: { 'redis://gone:6379': 'x' } }));
    expect([cluster.startedAsReplicas, note(cluster), note(aCluster())]).toEqual([
      { 'redis://a:6379': 'a' },
      undefined,
      undefined,
    ]);
  });
});

describe('a server of a cluster with more databases', () => {
  const cluster = { keyMapping: { type: 'crc16', spread: { 0: ['*'], 1: [] } } };
  const having = (state, keys = 0, database = 1) => [
    { database: 0, state: 'stamped', keys: 100 - keys },
    { database, state, keys },
  ];
  const STAMP = ['stamp-databases'];

  test.for([
    ['is left alone with its stamps', { seen: { databases: having('stamped') } }, []],
    ['has a new one stamped', { seen: { databases: having('new') } }, STAMP],
    ['is not stamped twice in one check', { seen: { databases: having('new') }, memory: { hasStamped: true } }, []],
    ['has our keys taken out of an unlisted one', { seen: { databases: having('unlisted', 0, 2) } }, STAMP],
    [
      'has an empty one stamped again after a flush',
      { seen: { databases: having('flushed') }, node: { keysSeen: 100 } },
      STAMP,
    ],
    ['fails its check if it lacks one', { seen: { databases: having('missing') } }, 'node-unsupported'],
    [
      'does not serve after a restart without one',
      { runId: 'a2', seen: { databases: having('missing'), users: [] } },
      'node-unsupported',
    ],
  ])('%s', ([, situation, steps]) => expect(stepsFor({ cluster, ...situation })).toEqual(steps));

  test.for([
    ['most of its keys', 300, undefined, { keysBefore: 300, keysAfter: 100 }],
    ['a small database', 120, having('stamped', 20), { keysAfter: 100, databases: [1] }],
  ])('that loses %s to a flush has that recorded before it is stamped', ([, keysSeen, databasesBefore, loss]) => {
    const { steps, node } = decide({
      cluster,
      node: { keysSeen },
      seen: { databases: having('flushed') },
      memory: { databasesBefore },
    });
    expect([steps, node.keysLost]).toMatchObject([['commit'], loss]);
  });
});
