import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { buildTable, changeTable, createRing, inheritSlots, slotRuns, slotsByOwner } from '../index.ts';

const named = (count) => Array.from({ length: count }, (_, i) => `n${i + 1}`);
const build = (type, nodes, rest = {}) => buildTable({ strategy: { type }, nodes, ...rest });
const count = (table, id) => table.filter((owner) => owner === id).length;
const movedSlots = (from, to) => [...from.keys()].filter((slot) => from[slot] !== to[slot]);
const fair = (nodes, { weight }) => (16384 * weight) / nodes.reduce((sum, node) => sum + node.weight, 0);
const check = (...parts) => fc.assert(fc.property(...parts), { seed: 1, numRuns: 15 });

const node = fc.record({ id: fc.stringMatching(/^[a-c0-9]{1,4}$/), weight: fc.constantFrom(0.5, 1, 1, 2, 3.7) });
const nodeLists = fc.uniqueArray(node, { selector: ({ id }) => id, minLength: 2, maxLength: 12 });

/** How far a node may stand from its fair share of slots. Chance gets five standard deviations. */
const STRAY = {
  slots: () => 0.999,
  range: () => 0.999,
  maglev: () => 0.999,
  rendezvous: (share) => 5 * Math.sqrt(share),
  ring: (share, weight) => 5 * Math.sqrt(share + share ** 2 / (2000 * weight)),
};

describe.each(Object.keys(STRAY))('%s', (type) => {
  test('gives every slot one owner, by weight, in any order of nodes', () => {
    check(nodeLists, (nodes) => {
      const table = build(type, nodes);
      expect(nodes.reduce((sum, { id }) => sum + count(table, id), 0)).toBe(16384);
      expect(movedSlots(table, build(type, nodes.toReversed()))).toEqual([]);
      for (const node of nodes) {
        const share = fair(nodes, node);
        expect(Math.abs(count(table, node.id) - share)).toBeLessThan(STRAY[type](share, node.weight));
      }
    });
  });

  test("moves a joiner's or a leaver's share, and nothing else but Maglev's few", () => {
    check(nodeLists, (more) => {
      const [{ id }, ...fewer] = more;
      for (const [before, after] of [
        [fewer, more],
        [more, fewer],
      ]) {
        const current = build(type, before);
        const next = changeTable({ strategy: { type }, current, before, after });
        const needless = movedSlots(current, next).filter((slot) => current[slot] !== id && next[slot] !== id);
        expect(needless.length).toBeLessThanOrEqual(type === 'maglev' ? 16384 * 0.05 : 0);
        expect(movedSlots(next, build(type, after, { current }))).toEqual([]);
      }
    });
  });
});

describe('slots', () => {
  test('reaches exact shares from any table in the fewest moves', () => {
    check(nodeLists, nodeLists, (before, after) => {
      const current = build('rendezvous', [...before, { id: 'gone', weight: 1 }]);
      const nodes = [...before.slice(1), ...after.map((node) => ({ ...node, id: `new${node.id}` }))];
      const next = build('slots', nodes, { current });
      const floors = nodes.map((node) => Math.floor(fair(nodes, node) + 1e-9));
      const odd = 16384 - floors.reduce((sum, floor) => sum + floor);
      const above = nodes.filter((node, i) => count(current, node.id) > floors[i] && fair(nodes, node) > floors[i]);
      const kept = nodes.reduce((sum, { id }, i) => sum + Math.min(floors[i], count(current, id)), 0);
      expect(movedSlots(current, next).length).toBe(16384 - kept - Math.min(odd, above.length));
      for (const node of nodes) expect(Math.abs(count(next, node.id) - fair(nodes, node))).toBeLessThan(1);
    });
  });

  test('leaves few fragments', () => {
    const three = build('slots', named(3));
    const four = build('slots', named(4), { current: three });
    expect(slotRuns(three).map((run) => run.node)).toEqual(named(3));
    expect(slotRuns(four)).toHaveLength(5);
    expect(slotRuns(build('slots', named(3), { current: four }))).toHaveLength(3);
    const grown = named(20).reduce((current, _, i) => build('slots', named(i + 1), { current }), three);
    // Every newcomer needs a piece of every other node: 190 pieces, if none were joined.
    expect(slotRuns(grown).length).toBeLessThan(150);
  });

  test('201 equal nodes get 81 or 82 slots, and weight 0 drains one', () => {
    const current = build('slots', named(201));
    expect(new Set([...slotsByOwner(current).values()].map((own) => own.length))).toEqual(new Set([81, 82]));
    const next = build('slots', named(201).with(7, { id: 'n8', weight: 0 }), { current });
    expect(movedSlots(current, next)).toEqual(slotsByOwner(current).get('n8'));
  });
});

test('a bounded ring keeps every node within its bound, and moves only the surplus', () => {
  check(nodeLists, fc.constantFrom(1, 1.05, true), (nodes, boundedLoad) => {
    const plain = buildTable({ strategy: { type: 'ring', virtualNodes: 3 }, nodes });
    const table = buildTable({ strategy: { type: 'ring', virtualNodes: 3, boundedLoad }, nodes });
    let surplus = 0;
    for (const node of nodes) {
      const bound = Math.ceil((boundedLoad === true ? 1.25 : boundedLoad) * fair(nodes, node) - 1e-9);
      expect(count(table, node.id)).toBeLessThanOrEqual(bound);
      surplus += Math.max(0, count(plain, node.id) - bound);
    }
    expect(movedSlots(plain, table).length).toBe(surplus);
  });
});

test('a bound of 1 fills a node that ketama gave no point', () => {
  const nodes = [{ id: 'big', weight: 1000 }, 'tiny'];
  expect(count(createRing(nodes, { preset: 'ketama', boundedLoad: 1 }).table(), 'tiny')).toBe(16);
});

describe('join order', () => {
  const change = (type, current, before, after) => changeTable({ strategy: { type }, current, before, after });

  test('from three nodes to four, modulo moves three quarters and jump one', () => {
    const moved = (type) => movedSlots(build(type, named(3)), change(type, build(type, named(3)), named(3), named(4)));
    expect(moved('modulo').length / 16384).toBeCloseTo(0.75, 3);
    expect(Math.abs(moved('jump').length / 16384 - 0.25)).toBeLessThan(0.01);
    const four = build('jump', named(4));
    expect(moved('jump').every((slot) => four[slot] === 'n4')).toBe(true);
  });

  test('jump refuses to remove or drain any node but the last', () => {
    const current = build('jump', named(3));
    expect(() => change('jump', current, named(3), ['n1', 'n3'])).toThrow(/only its last node, "n3"/);
    expect(() => change('jump', current, named(3), [{ id: 'n1', weight: 0 }, 'n2', 'n3'])).toThrow(/only its last/);
    expect(movedSlots(change('jump', current, named(3), named(2)), build('jump', named(2)))).toEqual([]);
  });

  test('a replacement keeps the bucket that it took, though it joined last', () => {
    const replaced = change('jump', build('jump', named(3)), named(3), ['n1', 'n3', 'x']);
    expect(movedSlots(replaced, build('jump', ['n1', 'x', 'n3']))).toEqual([]);
    expect(() => change('jump', replaced, ['n1', 'n3', 'x'], ['n1', 'n3'])).toThrow(/last node, "n3"/);
    expect(movedSlots(change('jump', replaced, ['n1', 'n3', 'x'], ['n1', 'x']), build('jump', ['n1', 'x']))).toEqual(
      [],
    );
  });
});

test('slots moved by hand stay when a node joins a ring', () => {
  const current = [...build('ring', named(3))].fill('n1', 0, 2000);
  const next = changeTable({ strategy: { type: 'ring' }, current, before: named(3), after: named(4) });
  expect(new Set(movedSlots(current, next).map((slot) => next[slot]))).toEqual(new Set(['n4']));
});

describe.each(['slots', 'ring', 'range', 'rendezvous', 'jump', 'maglev', 'modulo'])('heirs under %s', (type) => {
  const nodes = ['a1', 'a2', 'b1', 'b2', 'c1'].map((id) => ({ id, zone: id[0] }));
  const current = build(type, nodes);
  const heirs = (dead) => {
    const next = inheritSlots({ strategy: { type }, nodes, current, dead });
    expect(movedSlots(current, next)).toEqual([...current.keys()].filter((slot) => dead.includes(current[slot])));
    return [...new Set(movedSlots(current, next).map((slot) => next[slot]))].sort();
  };

  test("are all the nodes outside the dead one's zone, or inside it if no others are left", () => {
    expect(heirs(['a1'])).toEqual(['b1', 'b2', 'c1']);
    expect(heirs(['a1', 'b1', 'b2', 'c1'])).toEqual(['a2']);
    expect(() => heirs(nodes.map(({ id }) => id))).toThrow(/At least one node/);
  });
});

test.each(['ring', 'rendezvous'])('without zones, heirs under %s are those of a planned removal', (type) => {
  const next = inheritSlots({ strategy: { type }, nodes: named(5), current: build(type, named(5)), dead: ['n5'] });
  expect(movedSlots(next, build(type, named(4)))).toEqual([]);
});

test('heirs that were within a slot of their shares still are, and uneven ones inherit by weight', () => {
  const strategy = { type: 'slots' };
  const inherit = (nodes, current) => inheritSlots({ strategy, nodes, current, dead: [nodes.at(-1).id] });
  const three = named(3).map((id) => ({ id, weight: 1 }));
  expect(count(inherit(three, build('slots', three)), 'n1')).toBe(8192);
  expect(count(inherit(three, Array(16384).fill('n1').fill('n3', 0, 100)), 'n2')).toBe(50);
  check(nodeLists, (nodes) => {
    const [next, heirs] = [inherit(nodes, build('slots', nodes)), nodes.slice(0, -1)];
    for (const heir of heirs) expect(Math.abs(count(next, heir.id) - fair(heirs, heir))).toBeLessThan(1);
  });
});

test("a ring's bound holds through a failure, even against the zones", () => {
  const nodes = ['a1', 'a2', 'a3', 'b1'].map((id) => ({ id, zone: id[0] }));
  const strategy = { type: 'ring', boundedLoad: 1.1 };
  const next = inheritSlots({ strategy, nodes, current: buildTable({ strategy, nodes }), dead: ['a1'] });
  expect(count(next, 'b1')).toBe(Math.ceil((1.1 * 16384) / 3));
  expect(next).not.toContain('a1');
});
