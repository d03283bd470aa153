import { describe, expect, test } from 'vitest';
import { promoteOnOrder } from './promotion.ts';
import { chooseSuccessor } from './succession.ts';
import { aCluster, aFollower, aNode, aReplica, aServer, at, EMPTY, NOW, outcomeOf, statesOf } from './test-builders.ts';

const detached = (name, cutOffBefore) => ({ url: `${name}:6379`, formerRunId: name, cutOffBefore });
const answering = (runId, position, change) => ({ seen: aFollower(runId, { position, ...change }) });
const restarted = (position, change) => ({ seen: aServer('a2', { position, ...change }), since: 1000 });
const LATER_REIGN = { version: 7, runId: 'b', ancestors: [{ version: 5, runId: 'a', endedAt: 40, isWhole: true }] };

function situationOf({ replicas = [detached('b')], purpose = 'store', returned, isPrimaryUp = false, ...states }) {
  const node = aNode({ replicas });
  const context = { stateOf: statesOf(states), returned, isPrimaryUp, now: NOW };
  return { cluster: aCluster({ purpose, nodes: [node] }), node, context };
}

describe('after the primary has restarted', () => {
  const choose = (situation) => {
    const { cluster, node, context } = situationOf({ returned: restarted(at(50)), ...situation });
    return chooseSuccessor(cluster, node, context);
  };
  const TWO = [detached('b'), detached('c')];

  test.for([
    ['it keeps its place if it is ahead', { b: answering('b', at(49)) }, 'a'],
    ['a detached replica that is ahead takes over', { b: answering('b', at(51)) }, 'b'],
    ['a restarted replica that is ahead takes over', { b: answering('b2', at(51)) }, 'b'],
    ['a later reign beats a higher count', { b: answering('b2', at(45, LATER_REIGN)) }, 'b'],
    ['a tie goes to a process that never restarted', { b: answering('b', at(50)) }, 'b'],
    [
      'a tie between restarted servers goes to the former primary',
      { b: answering('b2', at(50), { priority: 1 }) },
      'a',
    ],
    [
      'a tie between replicas goes to the lowest priority',
      { replicas: TWO, b: answering('b', at(51)), c: answering('c', at(51), { priority: 1 }) },
      'c',
    ],
    ['a tie does not go to replica-priority 0', { b: answering('b', at(50), { priority: 0 }) }, 'a'],
    [
      'a replica with keys beats a primary that came back empty',
      { returned: restarted(undefined, EMPTY), b: answering('b', undefined) },
      'b',
    ],
    ['an empty replica is no reason to wait', { b: answering('b2', undefined, EMPTY) }, 'a'],
    [
      'nor is a silent one that was cut off before the last saved write',
      { replicas: [detached('b', { version: 5, count: 50 })] },
      'a',
    ],
    ['a cache does not wait for a replica that is down', { purpose: 'cache', replicas: [aReplica('b')] }, 'a'],
  ])('%s', ([, situation, name]) =>
    expect(choose(situation)).toMatchObject({ best: { server: { url: `${name}:6379` } }, reason: undefined }),
  );

  test.for([
    ['a silent replica', {}, /b:6379 may have writes/],
    [
      'a silent replica that was cut off after the last saved write',
      { replicas: [detached('b', { version: 5, count: 51 })] },
      /b:6379 may have writes/,
    ],
    [
      'a replica that was last read before the restart',
      { b: { ...answering('b', at(49)), askedAt: 999 } },
      /b:6379 may have writes/,
    ],
    ['an operator, where a replica has keys of unknown age', { b: answering('b', undefined) }, /Nothing tells/],
    [
      "an operator, where a replica has another node's position",
      { b: answering('b', at(99, { node: 'n2' })) },
      /Nothing tells/,
    ],
    [
      'an operator, where the best has replica-priority 0',
      { b: answering('b', at(51), { priority: 0 }) },
      /replica-priority 0/,
    ],
    ['the primary to answer', { returned: undefined, b: answering('b', at(99)) }, /a:6379 may have writes/],
    [
      "a cache's replica that is slow but not down",
      { purpose: 'cache', replicas: [aReplica('b')], b: {} },
      /yet to answer/,
    ],
  ])('the node waits for %s', ([, situation, reason]) => expect(choose(situation).reason).toMatch(reason));
});

describe("an operator's promotion", () => {
  const order = ({ to, ...situation }) => {
    const { cluster, context } = situationOf(situation);
    return promoteOnOrder(cluster, 'n1', to && `redis://${to}:6379`, context).cluster.nodes[0];
  };
  const both = { replicas: [detached('b'), detached('c')], b: answering('b', at(50)), c: answering('c', at(51)) };
  const inSync = { replicas: [aReplica('b')], b: answering('b', at(50)) };

  test.for([
    ['takes the best server that answers', both, 'c', 'c'],
    ['takes a worse one that is named', { ...both, to: 'b' }, 'b', 'b'],
    ['goes on with the restarted primary', { returned: restarted(at(50)) }, 'a', 'a2'],
    ['goes back to a detached replica while the primary works', { ...both, to: 'b', isPrimaryUp: true }, 'b', 'b'],
    ["keeps the keys of a cache's replica that is in sync", { ...inSync, purpose: 'cache' }, 'b', 'b'],
    ['keeps no keys of any other server of a cache', { ...both, purpose: 'cache', to: 'b' }, 'b', undefined],
  ])('%s', ([, situation, name, successor]) =>
    expect(order(situation)).toMatchObject({
      primary: { url: `${name}:6379`, runId: '', successor, isSuccessorWhole: false },
      lossAcceptedAt: 11,
    }),
  );

  test.for([
    ['on a node without replicas', { replicas: [] }, 'not-found'],
    ["for a server that is not the node's", { ...both, to: 'z' }, 'not-found'],
    ['for a server that is silent', { ...both, c: undefined, to: 'c' }, 'node-unreachable'],
    ['while no server answers', {}, 'node-unreachable'],
    ['while the primary works', { ...both, isPrimaryUp: true }, 'illegal-transition'],
    ['where a switchover would lose nothing', { ...inSync, to: 'b', isPrimaryUp: true }, 'illegal-transition'],
  ])('is refused %s', ([, situation, code]) => expect(outcomeOf(() => order(situation))).toBe(code));
});
