import { describe, expect, test } from 'vitest';
import { changeReplication, connectingLogin, decideLinks } from './replica-links.ts';
import { withCredentials, withReplicaList } from './replica-list.ts';
import { decideReplica } from './replica.ts';
import {
  aCluster,
  aFollower,
  after,
  aMapHead,
  aMemory,
  anAcl,
  aNode,
  aReplica,
  aServer,
  at,
  aUser,
  dataUser,
  EMPTY,
  NOW,
  outcomeOf,
  replicaUser,
  statesOf,
  stepsOf,
} from './test-builders.ts';

const NEW_LINK = { catchUpTo: undefined, inSync: undefined };
const DETACHED = { url: 'b:6379', cutOffBefore: { version: 5, count: 40 } };
const DISCONNECTED = { replication: { isConnected: false } };
const b = (change) => ({ seen: aFollower('b', change) });

describe("a primary's replicas", () => {
  function decide({ node: change, cluster: clusterChange, primary, states = { b: b() }, ...context }) {
    const node = aNode({ replicas: [aReplica('b')], waitsForReplica: true, ...change });
    const cluster = aCluster({ nodes: [node], ...clusterChange });
    const users = node.replicas.flatMap(({ link }) => (link ? aUser(link.user) : []));
    const seen = aServer('a', { users, position: at(50), replication: { acknowledged: [100] }, ...primary });
    const actions = decideLinks({
      cluster,
      node,
      seen,
      stateOf: statesOf(states),
      downAfterMs: 3000,
      now: NOW,
      elapsed: 10_000,
      ...context,
    });
    return { steps: stepsOf(actions), node: after(cluster, actions).nodes[0] };
  }
  // The primary restarted with a count of 50, and the replica had got further.
  const LOST_WRITES = {
    primary: { position: at(60, { version: 8, ancestors: [{ version: 5, runId: 'a', endedAt: 50 }] }) },
    states: { b: b({ position: at(51) }) },
  };
  const syncing = { replicas: [aReplica('b', NEW_LINK)] };
  const notWaiting = { ...syncing, waitsForReplica: undefined };
  const detached = (change) => ({ replicas: [{ ...DETACHED, ...change }], waitsForReplica: undefined });

  test.for([
    ['is down', {}],
    ['has restarted', { b: { seen: aFollower('b2') } }],
    ['has got replica-priority 0', { b: b({ priority: 0 }) }],
    ['was promoted by somebody else', { b: b({ replicaOf: undefined }) }],
    ['follows another server', { b: b({ replication: { id: 'other' } }) }],
    ['has long been unable to connect', { b: { ...b(DISCONNECTED), disconnectedSince: 6999 } }],
  ])('the last one is cut off, and writes go on without it, if it %s', ([, states]) => {
    const { node } = decide({ states });
    expect(node.replicas).toEqual([{ url: 'b:6379', formerRunId: 'b', notBefore: NOW + 3000 }]);
    expect(node.waitsForReplica).toBeUndefined();
  });

  test('when one of two is cut off, writes still wait, and the other must catch up again', () => {
    const { node } = decide({ node: { replicas: [aReplica('b'), aReplica('c')] } });
    expect(node).toMatchObject({ waitsForReplica: true, replicas: [{ link: NEW_LINK }, { formerRunId: 'c' }] });
  });

  test.for([
    ['one that is in sync is left alone', {}, []],
    ['one that is loading its first copy has no time limit', { node: syncing, states: { b: { isDown: true } } }, []],
    [
      'one whose connection has just broken gets a new login',
      { states: { b: { ...b(DISCONNECTED), disconnectedSince: 9000 } } },
      ['link-replica'],
    ],
    [
      'one that is receiving a snapshot keeps its login',
      { node: syncing, states: { b: b({ replication: { isConnected: false, isCopying: true } }) } },
      [],
    ],
    ['one whose user the primary has lost gets another', { primary: { users: [] } }, ['link-replica']],
    [
      'a user that no link has is deleted',
      { primary: { users: ['b', 'gone'].map(replicaUser).map((name) => aUser(name)) } },
      ['delete-users'],
    ],
    [
      'a working login that the operator has saved is saved away',
      { primary: { acl: anAcl([], { saves: 1 }) }, states: { b: b({ user: replicaUser('b') }) } },
      ['unsave-users'],
    ],
    ['a spent login that was saved is no reason to save', { primary: { acl: anAcl([], { saves: 1 }) } }, []],
    [
      'nor is CONFIG RESETSTAT',
      { node: { replicas: [aReplica('b', { aclSaves: 2 })] }, states: { b: b({ user: replicaUser('b') }) } },
      [],
    ],
    ['an empty server is attached', { node: detached(), states: { b: b(EMPTY) } }, ['link-replica']],
    [
      'a server that is behind is attached',
      { node: detached(), states: { b: b({ position: at(39) }) } },
      ['link-replica'],
    ],
    ['one that has just failed is not attached yet', { node: detached({ notBefore: NOW + 1 }) }, []],
    ['one with writes that the primary lacks is left as it is', { node: detached(), ...LOST_WRITES }, []],
    ['so is one with keys of unknown age', { node: detached(), states: { b: b({ position: undefined }) } }, []],
    [
      'unless an operator has given those writes up',
      { node: { ...detached(), lossAcceptedAt: 6 }, ...LOST_WRITES },
      ['link-replica'],
    ],
    [
      'or those keys',
      { node: { ...detached(), lossAcceptedAt: 6 }, states: { b: b({ position: undefined }) } },
      ['link-replica'],
    ],
    ['or it is a cache', { node: detached(), cluster: { purpose: 'cache' }, ...LOST_WRITES }, ['link-replica']],
    ['one with replica-priority 0 is not attached', { node: detached(), states: { b: b({ priority: 0 }) } }, []],
    ['one with a failed disk is not attached', { node: detached(), states: { b: b({ refusesWrites: 'disk' }) } }, []],
    ['writes begin to wait behind a fence', { node: notWaiting }, ['fence']],
    [
      'but not before a replica follows',
      { node: notWaiting, states: { b: b({ ...DISCONNECTED, user: replicaUser('b') }) } },
      [],
    ],
    ['nor while none acknowledges', { node: notWaiting, isUnacknowledged: true }, []],
    [
      'a switchover that has its freeze goes on',
      { node: { failover: { id: 'f' } }, cluster: { freezes: [{ id: 'f' }] } },
      [],
    ],
  ])('%s', ([, situation, steps]) => expect(decide(situation).steps).toEqual(steps));

  const catchingUp = { replicas: [aReplica('b', { inSync: undefined })] };
  const linked = (link) => ({ replicas: [{ link }] });
  test.for([
    [
      'a failover is cancelled if the primary answers',
      { node: { failover: { id: 'f' } } },
      { failover: undefined, waitsForReplica: undefined },
    ],
    [
      'writes stop waiting when nothing is acknowledged',
      { isUnacknowledged: true },
      { waitsForReplica: undefined, ...linked(NEW_LINK) },
    ],
    [
      'writes stop waiting when the cluster acknowledges on the primary',
      { cluster: { acknowledge: 'primary' } },
      { waitsForReplica: undefined },
    ],
    [
      'a replica that was in sync catches up again as writes begin to wait',
      { node: { waitsForReplica: undefined } },
      { waitsForReplica: true, ...linked(NEW_LINK) },
    ],
    [
      'it has to reach the offset at which writes were waiting',
      { node: syncing, primary: { replication: { offset: 130 } } },
      linked({ catchUpTo: { offset: 130 }, inSync: undefined }),
    ],
    [
      'it is not in sync before that',
      { node: catchingUp, states: { b: b({ replication: { offset: 99 } }) } },
      linked({ inSync: undefined }),
    ],
    ['it is in sync from there', { node: catchingUp }, linked({ inSync: true })],
  ])('%s', ([, situation, expected]) => expect(decide(situation).node).toMatchObject(expected));

  test('the position moves past a replica that is away, so that a restart need not wait for it', () =>
    expect(decide({ node: detached({ cutOffBefore: undefined }), states: {} })).toMatchObject({
      steps: ['advance-position', 'commit'],
      node: { replicas: [{ cutOffBefore: { version: 5, count: 51 } }] },
    }));

  test.for([
    ['the primary has restarted', { primary: { runId: 'a2' } }],
    ['the replicas have changed', { replicas: [] }],
    ['a failover has begun', { failover: { id: 'f' } }],
  ])('a change is dropped if %s since it was decided', ([, change]) => {
    const transition = changeReplication(aNode(), { waitsForReplica: true });
    expect([transition(aCluster())?.reason, transition(aCluster({ nodes: [aNode(change)] }))]).toEqual([
      expect.any(String),
      undefined,
    ]);
  });

  test('a replica is connecting until it has both spent its login and caught up', () => {
    const cases = [
      [DETACHED, b()],
      [aReplica('b'), b()],
      [aReplica('b', NEW_LINK), b()],
      [aReplica('b'), b({ user: replicaUser('b') })],
    ];
    expect(cases.map((each) => connectingLogin(...each) !== undefined)).toEqual([false, false, true, true]);
  });
});

describe("a replica's server", () => {
  function decide({ replica = aReplica('b'), node: change, seen, runId = 'b', outdated, ...context }) {
    const node = aNode({ replicas: [replica], ...change });
    const cluster = aCluster({ nodes: [node], outdated });
    return decideReplica({
      cluster,
      node,
      replica,
      seen: aFollower(runId, seen),
      memory: aMemory(),
      ownerOf: () => undefined,
      isPrimaryUp: true,
      ...context,
    });
  }
  const nameOf = (action) => (action.type === 'replicate' ? (action.from ? 'follow' : 'stop') : stepsOf([action]));
  const fresh = {
    replica: aReplica('b', NEW_LINK),
    seen: { ...EMPTY, ...DISCONNECTED, replicaOf: undefined, user: '' },
  };
  const hasLogin = { user: replicaUser('b') };
  const SPOIL = ['set-replication-login'];

  test.for([
    ['that is in sync is left alone', {}, []],
    ['with a new link follows the primary', fresh, ['follow']],
    ['does not follow a primary that is not up', { ...fresh, isPrimaryUp: false }, []],
    ['does not follow without a link', { ...fresh, replica: DETACHED }, []],
    ['does not follow on the link of its former process', { ...fresh, runId: 'b2' }, []],
    ['keeps its login while it connects', { seen: { ...hasLogin, ...DISCONNECTED } }, []],
    ['loses its login once it has connected', { seen: hasLogin }, SPOIL],
    [
      'loses its login once the snapshot comes',
      { seen: { ...hasLogin, replication: { isConnected: false, isCopying: true } } },
      SPOIL,
    ],
    [
      'loses its login if the primary fails first',
      { seen: { ...hasLogin, ...DISCONNECTED }, isPrimaryUp: false },
      SPOIL,
    ],
    ["loses an operator's login while it has no link", { replica: DETACHED, seen: { user: 'repl' } }, SPOIL],
    ['does not reconnect with a spent login', { seen: DISCONNECTED }, []],
    [
      'stops and copies anew if it may have come by SYNC',
      { replica: DETACHED, seen: { user: 'repl' }, node: { waitsForReplica: true } },
      ['stop'],
    ],
    ['stops for a failover', { node: { failover: { id: 'f' } } }, ['stop']],
    ['goes on through a switchover to another', { node: { failover: { id: 'f', planned: { url: 'c:6379' } } } }, []],
    [
      'that was the primary shuts its clients out first',
      { ...fresh, seen: { ...fresh.seen, users: [aUser(dataUser(5))] } },
      ['retire-users'],
    ],
    [
      "with somebody else's keys is refused",
      { replica: DETACHED, seen: { head: undefined, position: undefined } },
      'node-not-empty',
    ],
    [
      'that is a flushed copy is not refused',
      { replica: DETACHED, seen: { head: undefined, position: { count: 1 } } },
      [],
    ],
    ['of another cluster is refused', { seen: { head: aMapHead({ clusterId: 'c2' }) } }, 'node-foreign'],
    ["with another node's data is refused", { seen: { head: aMapHead({ storedOn: 'n2' }) } }, 'node-duplicate'],
    ['that is the primary itself is refused', { runId: 'a' }, 'node-duplicate'],
    ['is left alone while the database is outdated', { ...fresh, outdated: { version: 11 } }, []],
  ])('%s', ([, situation, expected]) => expect(outcomeOf(() => decide(situation).flatMap(nameOf))).toEqual(expected));

  test('reaches its primary at the address that clients use', () =>
    expect(decide({ ...fresh, node: { primary: { advertise: 'rediss://public:7000' } } })).toEqual([
      { type: 'replicate', from: { host: 'public', port: 7000, tls: true, user: replicaUser('b'), password: 'login' } },
    ]));
});

describe('taking a replica off the list', () => {
  test.for([
    ['has the others catch up again', true, true, undefined, ['c:6379']],
    ['leaves the others in sync if the primary is down', false, true, true, ['c:6379']],
    ['leaves no tombstone for one that is down', true, false, undefined, []],
  ])('%s', ([, isPrimaryUp, isUp, inSync, tombstones]) => {
    const cluster = aCluster({ nodes: [aNode({ replicas: [aReplica('b'), aReplica('c')] })] });
    expect(
      withReplicaList(cluster, 'n1', [{ url: 'b:6379' }], { isPrimaryUp, isUp: () => isUp, now: NOW }),
    ).toMatchObject({
      nodes: [{ replicas: [{ link: { inSync } }] }],
      tombstones: tombstones.map((url) => ({ url })),
    });
  });

  test('leaves the credentials of one that is given back without them', () => {
    const node = aNode({ replicas: [{ url: 'redis://:old@b:6379' }] });
    const urls = ['b:6379', 'redis://:new@b:6379', 'c:6379'].map((url) => withCredentials(node, { url }).url);
    expect(urls).toEqual(['redis://:old@b:6379', 'redis://:new@b:6379', 'c:6379']);
  });
});
