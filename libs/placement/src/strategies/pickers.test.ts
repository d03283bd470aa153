import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import {
  createBalancer,
  createJump,
  createMaglev,
  createPicker,
  createRendezvous,
  createRing,
  jumpHash,
  slotsByOwner,
} from '../index.ts';

const named = (count, prefix = 'n') => Array.from({ length: count }, (_, i) => `${prefix}${i + 1}`);
const keys = named(40_000, 'session:');
const placed = (picker) => keys.map((key) => picker.pick(key));
const sharesOf = (picker) => new Map([...slotsByOwner(placed(picker))].map(([id, own]) => [id, own.length / 40_000]));

test.each(['slots', 'ring', 'range', 'rendezvous', 'jump', 'maglev', 'modulo'])('%s spreads plain keys', (type) => {
  const picker = createPicker({ strategy: { type }, nodes: named(5) });
  expect(sharesOf(picker).size).toBe(5);
  for (const share of sharesOf(picker).values()) expect(Math.abs(share - 0.2)).toBeLessThan(0.015);
  expect(picker.pick(Buffer.from('clé'))).toBe(picker.pick('clé'));
});

test.each(['slots', 'ring', 'rendezvous', 'maglev'])('%s honours weights on plain keys', (type) => {
  const nodes = [0.5, 1.5, 3, 0].map((weight, i) => ({ id: `n${i}`, weight }));
  const shares = sharesOf(createPicker({ strategy: { type }, nodes }));
  for (const { id, weight } of nodes) expect(Math.abs((shares.get(id) ?? 0) - weight / 5)).toBeLessThan(0.015);
  expect(shares.has('n3')).toBe(false);
});

test('placements are the same in every release', () => {
  const picks = ['ring', 'rendezvous', 'jump', 'maglev', 'modulo'].map((type) =>
    placed(createPicker({ strategy: { type }, nodes: [...'abcdefg'] }))
      .slice(0, 24)
      .join(''),
  );
  expect(picks).toMatchInlineSnapshot(`
    [
      "bdccacggcffabfedgdegfffg",
      "cecedfadaedggbffbgdfdbca",
      "cbdccfbeaaafabcbccgfgbae",
      "afcedcgbdebfbgceafeacagg",
      "fedcdfggdcbegbafegaabeag",
    ]
  `);
});

describe('ring', () => {
  test('the default keeps ten nodes within 10% of even', () => {
    for (const cluster of named(100, 'cluster')) {
      const shares = [
        ...createRing(named(10, `${cluster}-`))
          .shares()
          .values(),
      ];
      expect(Math.max(...shares.map((share) => Math.abs(share * 10 - 1)))).toBeLessThan(0.1);
    }
  });

  test.each([1, 10, 100])('shares stray by one over the root of %i points', (virtualNodes) => {
    const shares = [...createRing(named(2000), { virtualNodes }).shares().values()];
    const deviation = Math.sqrt(shares.reduce((sum, share) => sum + (share * 2000 - 1) ** 2, 0) / 2000);
    expect(Math.abs(deviation * Math.sqrt(virtualNodes) - 1)).toBeLessThan(0.08);
  });

  test('a hash belongs to the first point at or after it', () => {
    const ring = createRing(named(4), { virtualNodes: 25 });
    const points = ring.points();
    points.forEach(({ node, position }, i) => {
      expect(ring.pickHash(position * 2 ** 32)).toBe(node);
      expect(ring.pickHash(position * 2 ** 32 + 1)).toBe(points[(i + 1) % 100].node);
    });
    expect(ring.points(10)).toHaveLength(10);
    expect([...createRing(['only'], { virtualNodes: 1 }).shares()]).toEqual([['only', 1]]);
  });

  test('a bound holds for plain keys, even with one point a node', () => {
    const shares = sharesOf(createRing(named(10), { virtualNodes: 1, boundedLoad: true }));
    expect(Math.max(...shares.values())).toBeCloseTo(0.125, 2);
  });

  test('ketama leaves out the default port and has 160 points a node', () => {
    const ring = createRing(['a:11211', 'b:11211'], { preset: 'ketama' });
    const bare = createRing(['a', 'b'], { preset: 'ketama' });
    expect(ring.points()).toEqual(bare.points().map((point) => ({ ...point, node: `${point.node}:11211` })));
    expect(ring.points()).toHaveLength(320);
  });

  test.each([
    [{ virtualNodes: 10_001 }, /1 to 10000/],
    [{ boundedLoad: 0.9 }, /1 or more/],
    [{ preset: 'ketama', virtualNodes: 5 }, /drop virtualNodes/],
  ])('refuses %j', (options, message) => expect(() => createRing(['a'], options)).toThrow(message));

  test('refuses too many points', () => {
    expect(() => createRing([{ id: 'a', weight: 1e6 }])).toThrow(/limit is 10000000. Scale the weights down/);
  });
});

describe.each([
  ['ring', createRing],
  ['rendezvous', createRendezvous],
])('%s', (_, create) => {
  test("only a leaver's keys move, and they spread over all survivors", () => {
    const [before, after] = [placed(create(named(6))), placed(create(named(6).slice(1)))];
    expect(before.filter((owner, i) => owner !== 'n1' && owner !== after[i])).toEqual([]);
    const heirs = [...slotsByOwner(after.filter((_, i) => before[i] === 'n1')).values()];
    expect(heirs).toHaveLength(5);
    for (const heir of heirs) expect(Math.abs(heir.length / (40_000 / 30) - 1)).toBeLessThan(0.25);
  });

  test('a preference list names who would take the key next', () => {
    const [all, rest] = [create(named(6)), create(named(6).slice(1))];
    for (const key of keys.slice(0, 200)) {
      const list = all.preferenceList(key, 99);
      expect(list.toSorted()).toEqual(named(6));
      expect(list[0]).toBe(all.pick(key));
      expect(rest.preferenceList(key, 3)).toEqual(list.filter((id) => id !== 'n1').slice(0, 3));
    }
    expect(all.preferenceList('k', 0)).toEqual([]);
  });

  test('a preference list takes every zone before it repeats one', () => {
    const picker = create(['a1', 'a2', 'a3', 'a4', 'b1', 'b2', 'c1'].map((id) => ({ id, zone: id[0] })));
    const zones = (ids) => ids.map((id) => id[0]).sort();
    for (const key of keys.slice(0, 200)) {
      const list = picker.preferenceList(key, 5);
      expect([list[0], zones(list.slice(0, 3)), zones(list.slice(3))]).toEqual([
        picker.pick(key),
        [...'abc'],
        [...'ab'],
      ]);
      expect(picker.preferenceList(key, 2)).toEqual(list.slice(0, 2));
    }
  });
});

describe('balancer', () => {
  test('no acquire takes a node above its bound, whatever is released and however hot a key', () => {
    const nodes = [1, 1, 2, 4].map((weight, i) => ({ id: `n${i}`, weight }));
    const steps = fc.array(fc.tuple(fc.nat(3), fc.oneof(fc.constant(0), fc.nat(50))), { minLength: 200 });
    const property = fc.property(steps, (steps) => {
      const balancer = createBalancer(nodes, { virtualNodes: 20 });
      const held = [];
      for (const [action, number] of steps) {
        if (action === 0 && held.length > 0) {
          balancer.release(...held.splice(number % held.length, 1)[0]);
          continue;
        }
        const id = balancer.acquire(`k${number}`);
        held.push([`k${number}`, id]);
        const bound = Math.ceil((1.25 * held.length * nodes[id[1]].weight) / 8);
        expect(held.filter(([, node]) => node === id).length).toBeLessThanOrEqual(bound);
      }
      for (const [key] of held) balancer.release(key);
      expect(nodes.map(({ id }) => balancer.loadOf(id))).toEqual([0, 0, 0, 0]);
    });
    fc.assert(property, { seed: 1, numRuns: 30 });
  });

  test("a key stays on the ring's node while there is room, and is released after that node left", () => {
    const balancer = createBalancer(named(3));
    const node = balancer.acquire('k');
    expect(node).toBe(createRing(named(3)).pick('k'));
    balancer.setNodes(named(3).filter((id) => id !== node));
    expect(balancer.acquire('k')).not.toBe(node);
    balancer.release('k', node);
    balancer.release('k');
    expect(() => balancer.release('k')).toThrow(/"k" is not held/);
  });
});

describe('jump', () => {
  test('is exact on 64-bit keys', () => {
    const slowJump = (key, buckets) => {
      let bucket = 0;
      for (let next = 0; next < buckets; next = Math.floor((bucket + 1) * (2 ** 31 / (Number(key >> 33n) + 1)))) {
        bucket = next;
        key = BigInt.asUintN(64, key * 2862933555777941757n + 1n);
      }
      return bucket;
    };
    const property = fc.property(fc.bigInt(0n, 2n ** 64n - 1n), fc.integer({ min: 1 }), (key, buckets) => {
      return jumpHash(key, buckets) === slowJump(key, buckets);
    });
    fc.assert(property, { seed: 1, numRuns: 5000 });
    expect(jumpHash(-1, 1000)).toBe(jumpHash(2n ** 64n - 1n, 1000));
    expect(() => jumpHash(2 ** 60, 3)).toThrow(/pass a bigint/);
    expect(() => jumpHash(1, 0)).toThrow(/buckets/);
  });

  test('refuses weights, and the removal of any node but the last', () => {
    expect(() => createJump(['a', { id: 'b', weight: 2 }])).toThrow(/cannot honour weights.*rendezvous/);
    const jump = createJump(['a', 'b', 'c']);
    expect(() => jump.withNodes(['a', 'c'])).toThrow(/only its last node, "c".*Replace that node/);
    expect(() => jump.withNodes(['z', 'a', 'b', 'c'])).toThrow(/Add nodes at the end/);
    expect(placed(jump.withNodes(['a', 'b']))).toEqual(placed(createJump(['a', 'b'])));
  });
});

test.each([16_384, 4099, 1000])('Maglev with %i entries gives equal nodes equal entries, to within one', (size) => {
  const maglev = createMaglev(named(97), { tableSize: size });
  const entries = Array.from({ length: size }, (_, entry) => maglev.pickHash(((entry + 0.5) * 2 ** 32) / size));
  const counts = new Set([...slotsByOwner(entries).values()].map((own) => own.length));
  expect(counts).toEqual(new Set([Math.floor(size / 97), Math.ceil(size / 97)]));
});

test.each([
  [[], /At least one node/],
  [[{ id: 'a', weight: 0 }], /weight above 0/],
  [['a', 'a'], /"a" is listed twice/],
  [[{ id: 'a', weight: -1 }], /0 or more/],
  [[{ id: 'a', weight: '2' }], /must be a number/],
  [[''], /needs an id/],
])('refuses the nodes %j', (nodes, message) => expect(() => createRing(nodes)).toThrow(message));
