import { describe, expect, test } from 'vitest';
import { decideFailover, promoteReplica } from './failover.ts';
import { beginSwitchover, caughtUpAt, chooseTarget, switchoverChecks } from './switchover.ts';
import {
  aCluster,
  aFollower,
  after,
  aNode,
  aReplica,
  aServer,
  at,
  EMPTY,
  NOW,
  outcomeOf,
  statesOf,
} from './test-builders.ts';

const waiting = (change) => aNode({ replicas: [aReplica('b')], waitsForReplica: true, ...change });
const TWO = { replicas: [aReplica('b'), aReplica('c')] };
const NO_WAIT = { waitsForReplica: undefined };
const cutOff = (name, change) => ({ seen: aFollower(name, { replication: { isConnected: false }, ...change }) });
const contextOf = (states, change) => ({ stateOf: statesOf(states), downAfterMs: 3000, now: NOW, ...change });
const silence = (sign, forMs) => ({ silence: { sign, forMs } });
const FREEZE = { id: 'f', owner: 'task', node: 'n1', slots: '0-16383' };

function decide({ node: change, cluster: clusterChange, states = { b: cutOff('b') }, ...context }) {
  const node = waiting(change);
  const cluster = aCluster({ nodes: [node], ...clusterChange });
  const actions = decideFailover(cluster, node, contextOf(states, { ...silence('refuses', 0), ...context }));
  return { actions, failover: after(cluster, actions).nodes[0].failover };
}

describe('whether a node fails over', () => {
  test.for([
    ['does not answer a connection', 'unanswered', 1500, false],
    ['accepts connections and says nothing', 'accepts', 6000, true],
    ['answers BUSY', 'script', 30_000, true],
  ])('a primary that %s is waited for, and twice as long if the setting is doubled', ([, sign, ms, isForHang]) => {
    const failoverAfter = (forMs, downAfterMs) =>
      decide({ ...silence(sign, forMs), downAfterMs, states: { b: { seen: aFollower('b'), stalledForMs: forMs } } })
        .failover;
    expect([failoverAfter(ms - 1, 3000), failoverAfter(2 * ms - 1, 6000)]).toEqual([undefined, undefined]);
    expect([failoverAfter(ms, 3000), failoverAfter(2 * ms, 6000)]).toMatchObject([{ isForHang }, { isForHang }]);
  });

  test.for(['refuses', 'unanswered', 'accepts', 'script'])(
    '%s counts for nothing while a replica hears the primary',
    (sign) => {
      const states = { b: cutOff('b'), c: { seen: aFollower('c'), stalledForMs: 900 } };
      expect(decide({ node: TWO, states, ...silence(sign, 60_000) }).actions).toEqual([]);
    },
  );

  const back = (count) => ({ isReplaced: true, returned: { seen: aServer('a2', { position: at(count) }), since: 0 } });
  test.for([
    ['the primary answers', { silence: undefined }, false],
    ['its port refuses connections', {}, true],
    ['another process answers there', { silence: undefined, isReplaced: true }, true],
    ['the only replica is silent too', { states: {} }, false],
    ['the replica never caught up', { node: { replicas: [aReplica('b', { inSync: undefined })] } }, false],
    ['the replica has restarted', { states: { b: cutOff('b2') } }, false],
    ['the replica has replica-priority 0', { states: { b: cutOff('b', { priority: 0 }) } }, false],
    ['a broken full sync has left the replica empty', { states: { b: cutOff('b', EMPTY) } }, false],
    [
      'the replica has followed another server',
      { states: { b: cutOff('b', { replication: { id: 'other', isConnected: false } }) } },
      false,
    ],
    ['a second replica, which may have confirmed writes, is silent', { node: TWO }, false],
    ['a second replica of a cache is silent', { node: TWO, cluster: { purpose: 'cache' } }, true],
    ['a second replica that was detached is silent', { node: { replicas: [aReplica('b'), { url: 'c:6379' }] } }, true],
    [
      'the replica was long cut off, and writes waited for it',
      { states: { b: { ...cutOff('b'), isStale: true } } },
      true,
    ],
    [
      'the replica was long cut off, and writes went on',
      { node: NO_WAIT, states: { b: { ...cutOff('b'), isStale: true } } },
      false,
    ],
    ['writes did not wait, and the primary is back with more', { node: NO_WAIT, ...back(51) }, false],
    ['writes did not wait, and the primary is back with as many', { node: NO_WAIT, ...back(50) }, true],
  ])('%s', ([, situation, failsOver]) => expect(decide(situation).failover !== undefined).toBe(failsOver));

  test('a switchover goes on while it has its freeze, and gives way to a failover once it has lost it', () => {
    const node = { failover: { id: 'f', planned: { url: 'b:6379', offset: 100 } } };
    expect(decide({ node, cluster: { freezes: [FREEZE] } }).actions).toEqual([]);
    expect(decide({ node }).failover).toEqual({ id: expect.any(String), isForHang: false });
  });

  test.for([
    ['a replica whose disk works', undefined, [{ type: 'switch-over', to: { url: 'c:6379' } }]],
    ['no replica whose disk has failed too', 'disk', []],
  ])('a primary with a failed disk switches over to %s', ([, refusesWrites, expected]) => {
    const states = {
      b: { seen: aFollower('b', { refusesWrites: 'disk' }) },
      c: { seen: aFollower('c', { refusesWrites }) },
    };
    expect(decide({ node: TWO, states, silence: undefined, hasFailedDisk: true }).actions).toMatchObject(expected);
  });
});

describe('which replica is promoted', () => {
  const stopped = (name, promotedAt, change) => ({
    stoppedFor: 'f',
    seen: aServer(name, {
      promotionId: 'history',
      replication: { id: `own-${name}`, offset: 999, promotedAt },
      ...change,
    }),
  });
  const promoted = (states, failover = { id: 'f' }, freezes = []) =>
    promoteReplica('n1', 'f', contextOf(states))(aCluster({ nodes: [waiting({ ...TWO, failover })], freezes }))
      ?.cluster;
  const PLANNED = { id: 'f', planned: { url: 'b:6379', offset: 200 } };

  test.for([
    ['the one that stopped furthest ahead', [{ b: stopped('b', 200, { priority: 1 }), c: stopped('c', 201) }], 'c'],
    [
      'among equals, the one with the lowest priority',
      [{ b: stopped('b', 200), c: stopped('c', 200, { priority: 1 }) }],
      'c',
    ],
    ['none while another still replicates', [{ b: stopped('b', 200), c: cutOff('c') }], undefined],
    ['none while another is silent', [{ b: stopped('b', 200) }], undefined],
    [
      'not one that stopped in another history',
      [{ b: stopped('b', 200), c: stopped('c', 900, { promotionId: 'other' }) }],
      'b',
    ],
    ['none once the failover is another', [{ b: stopped('b', 200), c: stopped('c', 200) }, { id: 'later' }], undefined],
    ["a switchover's target, without the others", [{ b: stopped('b', 200) }, PLANNED, [FREEZE]], 'b'],
    ["not a switchover's target that lacks writes", [{ b: stopped('b', 199) }, PLANNED, [FREEZE]], undefined],
    ["not a switchover's target after the thaw", [{ b: stopped('b', 200) }, PLANNED], undefined],
  ])('%s', ([, situation, successor]) => expect(promoted(...situation)?.nodes[0].primary.successor).toBe(successor));

  test('no process serves the node until the successor has its users, and the former primary becomes a replica', () => {
    const [node] = promoted({ b: stopped('b', 201), c: stopped('c', 200) }, { id: 'f', isForHang: true }).nodes;
    expect(node).toMatchObject({
      failover: undefined,
      waitsForReplica: undefined,
      failedOverFromHang: true,
      failoverTimes: [NOW],
    });
    expect(node.primary).toMatchObject({ url: 'b:6379', runId: '', isSuccessorWhole: true });
    expect(node.replicas).toEqual([
      { url: 'c:6379', formerRunId: 'c' },
      { url: 'a:6379', formerRunId: 'a' },
    ]);
  });

  test('a switchover ends its freeze, and does not count as a failover', () =>
    expect(promoted({ b: stopped('b', 200) }, PLANNED, [FREEZE])).toMatchObject({
      freezes: [],
      nodes: [{ switchedFrom: 'a', failoverTimes: undefined }],
    }));
});

describe('a switchover', () => {
  const [b, c] = ['b', 'c'].map((name) => ({ seen: aFollower(name) }));
  test.for([
    ['takes the first replica that is in sync', {}, 'b:6379'],
    ['takes the replica that is named', { to: 'redis://c:6379' }, 'c:6379'],
    ['passes over one that is cut off', { states: { b: cutOff('b'), c } }, 'c:6379'],
    [
      'passes over one that has just got replica-priority 0',
      { states: { b: { seen: aFollower('b', { priority: 0 }) }, c } },
      'c:6379',
    ],
    ['is refused if the named one is silent', { to: 'redis://c:6379', states: { b } }, 'illegal-transition'],
    ['is refused for a server that is no replica', { to: 'redis://z:6379' }, 'not-found'],
    ['is refused on a node without replicas', { node: { replicas: undefined } }, 'not-found'],
    ['is refused during a failover', { node: { failover: { id: 'f' } } }, 'illegal-transition'],
    ['is refused during a migration', { migration: { startedAt: 'then' } }, 'migration-in-progress'],
    ['stops a migration in an emergency', { migration: { startedAt: 'then' }, emergency: 'disk' }, 'b:6379 disk'],
    ['stops nothing else in an emergency', { emergency: 'disk' }, 'b:6379'],
    [
      'stops no migration in vain',
      { migration: { startedAt: 'then' }, emergency: 'disk', states: {} },
      'illegal-transition',
    ],
    ['goes ahead of a migration that is yet to start', { migration: { state: 'queued' } }, 'b:6379'],
    ['is refused on an outdated cluster', { outdated: { version: 11 } }, 'node-map-newer'],
  ])('%s', ([, { node, to, states = { b, c }, migration, emergency, outdated }, expected]) => {
    const cluster = aCluster({ nodes: [waiting({ ...TWO, ...node })], outdated });
    const context = { stateOf: statesOf(states), migration, emergency };
    const told = ({ replica, preempt = '' }) => `${replica.url} ${preempt}`.trim();
    expect(outcomeOf(() => told(chooseTarget(cluster, 'n1', to, context)))).toBe(expected);
  });

  const moving = (readings) => Array.from({ length: readings }, (_, index) => 100 + index);
  test.for([
    ['waits for a second reading of the primary', [100], 100, undefined],
    ['waits while the offset moves', moving(10), 999, undefined],
    ['waits for a replica that lags', [100, 100], 99, undefined],
    ['goes on once the replica has a still offset', [90, 100, 100], 100, 100],
    ['does not wait for ever for keys to stop expiring', moving(11), 109, 109],
  ])('%s', ([, primary, replica, expected]) => expect(caughtUpAt(primary, replica)).toBe(expected));

  test.for([
    ['stops its replica', {}, true],
    ['does not stop one that has dropped out of sync', { replicas: [aReplica('b', { inSync: undefined })] }, false],
    ['does not stop one after the primary has restarted', { primary: { runId: 'a2' } }, false],
    ['does not replace a failover that has begun', { failover: { id: 'other' } }, false],
  ])('%s', ([, change, begins]) => {
    const failover = { id: 'f', planned: { url: 'b:6379', offset: 100 } };
    const begun = beginSwitchover(waiting(), failover)(aCluster({ nodes: [waiting(change)] }));
    expect(begun?.cluster.nodes[0].failover).toBe(begins ? failover : undefined);
  });

  test('only warns of a server that started as a replica', () => {
    const checks = ['starts-as-replica', 'memory'].map((name) => ({ name, verdict: 'fail' }));
    expect(switchoverChecks(checks).map(({ verdict }) => verdict)).toEqual(['warn', 'fail']);
  });
});
