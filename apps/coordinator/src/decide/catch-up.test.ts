// The decisions that rebuild a record from its servers, or point it at other ones.
import { describe, expect, test } from 'vitest';
import { mapOf } from '../model/map-document.ts';
import { catchUp, decideRecovery, nodesToAsk, replaceLostPassword } from './catch-up.ts';
import { addressChangeOf, changeAddress } from './change-address.ts';
import { withNodeReturned } from './data-loss.ts';
import { followSentinels, sentinelsHaveNews } from './replace-primary.ts';
import { assertOnlyCopies, layoutOfCopies } from './restore-copies.ts';
import {
  aCluster,
  aMapHead,
  aNode,
  aReplica,
  aServer,
  EMPTY,
  aUser,
  dataUser,
  NOW,
  OBSERVER,
  outcomeOf,
} from './test-builders.ts';

const N2 = { id: 'n2', url: 'redis://:pw@z:6379' };
const split = (slots, others) => [
  aNode({ slots, primary: { user: dataUser(14) } }),
  aNode({ id: 'n2', slots: others, primary: { url: 'z:6379', runId: 'z' } }),
];
const laterMap = (change) => mapOf(aCluster({ version: 15, nodes: split('0-99', '100-16383'), ...change }));
const nobody = () => undefined;

describe('catching up', () => {
  const OUTDATED = { outdated: { version: 15, reason: 'It is behind.' }, spares: [N2] };
  function recover({ cluster: change, request = {}, map = laterMap(), answers, clientsVersion = 0, meanwhile }) {
    const cluster = aCluster({ ...OUTDATED, ...change });
    const reports = nodesToAsk(cluster, request.nodes ?? []).map((node) => ({
      node,
      ...(answers?.[node.id] ?? { map }),
    }));
    return catchUp(decideRecovery(cluster, request, reports, clientsVersion), {})({ ...cluster, ...meanwhile }).cluster;
  }
  const silent = { n2: { error: 'Node n2 does not answer.' } };
  const moved = { nodes: [aNode({ primary: { url: 'elsewhere:6379' } })] };

  test.for([
    ['goes on well past the newest map', { answers: { n1: { map: laterMap({ version: 12 }) } } }, 115],
    ['needs the credentials of a node that it does not know', { cluster: { spares: [] } }, 'invalid-request'],
    ['takes them from the request', { cluster: { spares: [] }, request: { nodes: [N2] } }, 115],
    [
      'sends none to an address that only the map names',
      { cluster: moved, request: { force: true } },
      'invalid-request',
    ],
    ['doubts the map while a node is silent', { answers: silent }, 'confirmation-needed'],
    ['does not mind a silent spare that the map lacks', { answers: silent, map: laterMap({ nodes: [aNode()] }) }, 115],
    ['doubts a map with frozen slots', { map: laterMap({ freezes: [{ slots: '1' }] }) }, 'confirmation-needed'],
    ['doubts a map that is older than a client has', { clientsVersion: 16 }, 'confirmation-needed'],
    ['doubts its own map if no node has one', { answers: { n1: {}, n2: {} } }, 'confirmation-needed'],
    ["goes on past a client's version when it is forced", { clientsVersion: 16, request: { force: true } }, 116],
    [
      'refuses a map with slots that nobody owns',
      { map: laterMap({ nodes: split('0', '2-16383') }), request: { force: true } },
      'node-unsupported',
    ],
    ['stops if another coordinator is still at work', { meanwhile: { outdated: { version: 16 } } }, 'node-map-newer'],
  ])('%s', ([, situation, expected]) => expect(outcomeOf(() => recover(situation).version)).toBe(expected));

  test("takes the map's slots and users, and trusts nothing that it knew of moves and replicas", () => {
    const nodes = [
      aNode({ weight: 3, replicas: [aReplica('b')], waitsForReplica: true, keysSeen: 5, lossAcceptedAt: 7 }),
    ];
    const cluster = recover({ cluster: { nodes, freezes: [{ slots: '1' }], leftovers: [{}] } });
    expect(cluster).toMatchObject({ outdated: undefined, freezes: [], leftovers: [], spares: [], nextOrdinal: 3 });
    expect(cluster.nodes).toEqual([
      aNode({
        weight: 3,
        slots: '0-99',
        primary: { user: dataUser(14), promotionId: undefined },
        replicas: [{ url: 'b:6379' }],
        lossAcceptedAt: 7,
        needsSweep: false,
      }),
      aNode({
        id: 'n2',
        ordinal: 2,
        slots: '100-16383',
        primary: { url: N2.url, runId: 'z', promotionId: undefined },
        needsSweep: false,
      }),
    ]);
  });

  test('replaces a password that it has missed, which works on for five minutes', () => {
    const users = [aUser(OBSERVER, { passwords: ['#lost'] }), aUser('slotwise-c2-observer')];
    expect(replaceLostPassword(aCluster(), laterMap({ passwordVersion: 2 }), users, 'new', NOW)).toEqual({
      ...{ password: 'new', passwordVersion: 3 },
      otherPasswords: [{ rule: '#lost', until: '2026-01-01T00:05:00.000Z' }],
    });
  });
});

describe('restoring from snapshots', () => {
  const copy = (id, map = laterMap(), change = {}) => ({
    id,
    map,
    host: `copy-${id}`,
    port: 6379,
    runId: `copy-${id}`,
    replicas: 0,
    ...change,
  });
  const earlier = (...slots) => laterMap({ version: 12, nodes: split(...slots) });

  test.for([
    [
      'takes each slot from the later of two',
      [copy('n1', earlier('0-199', '200-16383')), copy('n2')],
      ['0-99', '100-16383'],
    ],
    [
      'refuses snapshots that leave slots in none',
      [copy('n1', earlier('0-49', '50-16383')), copy('n2')],
      'invalid-request',
    ],
    ['needs a copy of every node', [copy('n1')], 'invalid-request'],
    ['refuses two copies of one node', [copy('n1'), copy('n1'), copy('n2')], 'invalid-request'],
    ['refuses copies of two clusters', [copy('n1'), copy('n2', laterMap({ id: 'c2' }))], 'invalid-request'],
  ])('%s', ([, copies, expected]) =>
    expect(outcomeOf(() => [...layoutOfCopies(copies).slots.values()])).toEqual(expected),
  );

  test.for([
    ['takes a new server', {}, undefined],
    ['refuses the process that the map names', { runId: 'z' }, 'node-foreign'],
    ["refuses a server at a node's address", { host: 'a' }, 'node-foreign'],
    ["refuses another cluster's server", { runId: 'live' }, 'node-foreign'],
    ['refuses a server with replicas', { replicas: 1 }, 'node-foreign'],
  ])('%s', ([, change, expected]) =>
    expect(
      outcomeOf(() =>
        assertOnlyCopies([copy('n1', laterMap(), change)], { runIds: new Set(['live']), addresses: new Set() }),
      ),
    ).toBe(expected),
  );
});

describe("a node's new address", () => {
  const ACCEPT = { acceptDataOf: 'n1' };
  const SAME = { runId: 'a', successor: undefined, tombstones: 0 };
  const replacedBy = (successor) => ({ runId: '', successor, tombstones: 1 });
  const [copy, empty] = [
    { runId: 'b', head: aMapHead(), keys: 5 },
    { runId: 'b', keys: 0 },
  ];

  test.for([
    ['may lead to the same process', {}, { ...copy, runId: 'a' }, {}, SAME],
    ["needs an operator's word for another server of a store", {}, empty, {}, 'confirmation-needed'],
    ['serves a copy on that word', {}, copy, ACCEPT, replacedBy('b')],
    ["never takes somebody else's keys", {}, { ...empty, keys: 5 }, ACCEPT, 'node-not-empty'],
    ["never takes another node's data", {}, { ...copy, head: aMapHead({ storedOn: 'n2' }) }, ACCEPT, 'node-duplicate'],
    ['needs no word for an empty server of a cache', { purpose: 'cache' }, empty, {}, replacedBy('b')],
    ["needs it for a cache's old values", { purpose: 'cache' }, copy, {}, 'confirmation-needed'],
    [
      'keeps no keys of slots that were lent since',
      { purpose: 'cache', nodes: [aNode({ lentSlots: '0' })] },
      copy,
      ACCEPT,
      replacedBy(undefined),
    ],
  ])('%s', ([, change, server, accept, expected]) => {
    const [cluster, request] = [aCluster(change), { url: 'b:6379', ...accept }];
    const outcome = outcomeOf(() => {
      const { nodes, tombstones } = changeAddress(
        cluster,
        addressChangeOf(cluster.nodes[0], request),
        server,
        request,
        nobody,
        NOW,
      ).cluster;
      return { runId: nodes[0].primary.runId, successor: nodes[0].primary.successor, tombstones: tombstones.length };
    });
    expect(outcome).toEqual(expected);
  });

  test.for([
    ['the same process', 'a', 10],
    ['another server', 'b', 11],
  ])('accepting the data of %s ends a loss in the same change, for good', ([, runId, lossAcceptedAt]) => {
    const cluster = aCluster({ nodes: [aNode({ keysSeen: 100, keysLost: { version: 9, keysBefore: 100 } })] });
    const request = { url: 'b:6379', ...ACCEPT };
    const changed = changeAddress(
      cluster,
      addressChangeOf(cluster.nodes[0], request),
      { runId, keys: 0 },
      request,
      nobody,
      NOW,
    ).cluster;
    expect(changed.nodes[0]).toMatchObject({ keysLost: undefined, lossAcceptedAt });
    const isReported = (returned) =>
      withNodeReturned(changed, 'n1', aServer(returned, EMPTY), NOW).nodes[0].keysLost !== undefined;
    expect(['b', 'c'].map(isReported)).toEqual([runId === 'a', true]);
  });

  test('a password in the URL and passwordFrom each replace the other', () => {
    const changed = (primary, request) => addressChangeOf(aNode({ primary }), request);
    expect(changed({ passwordFrom: 'env:A' }, { url: 'redis://:pw@a:6379' }).passwordFrom).toBeUndefined();
    expect(changed({ passwordFrom: 'env:A' }, { url: 'b:6379' }).passwordFrom).toBe('env:A');
    expect(changed({ url: 'redis://:pw@a:6379' }, { passwordFrom: 'env:A' }).url).toBe('redis://a:6379');
  });
});

describe('following the Sentinels', () => {
  const node = aNode({ sentinel: { name: 'main' }, sentinelEpoch: 3 });

  test('an earlier failover than the one followed is refused', () =>
    expect([2, 3, 4].map((epoch) => outcomeOf(() => sentinelsHaveNews(node, { url: 'a:6379', epoch })))).toEqual([
      'node-unreachable',
      false,
      true,
    ]));

  test.for([
    ['a promoted replica keeps its keys', {}, ['b:6379', 'b']],
    ['another server that no failover promoted does not', { epoch: 3 }, ['b:6379', undefined]],
    ['nor does one whose slots were lent meanwhile', { latest: { lentSlots: '0' } }, ['b:6379', undefined]],
    ['the same process under another address stays as it is', { seen: aServer('a') }, ['a:6379', undefined]],
    [
      'a server that is still a replica is not taken',
      { seen: aServer('b', { replicaOf: 'a:6379' }) },
      ['a:6379', undefined],
    ],
    [
      'news of a node that has changed since is dropped',
      { latest: { primary: { ...node.primary, runId: 'a2' } } },
      ['a:6379', undefined],
    ],
  ])('%s', ([, { epoch = 4, seen = aServer('b'), latest }, expected]) => {
    const cluster = aCluster({ nodes: [{ ...node, ...latest }] });
    const change = followSentinels({ node, primary: { url: 'b:6379', epoch }, seen }, nobody, NOW)(cluster);
    const { url, successor } = (change?.cluster ?? cluster).nodes[0].primary;
    expect([url, successor]).toEqual(expected);
  });
});
