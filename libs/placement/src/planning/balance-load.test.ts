import fc from 'fast-check';
import { expect, test } from 'vitest';
import { balanceLoad, buildTable, changeTable, hashKey, oversizedSlots, slotRuns } from '../index.ts';

const named = (count) => Array.from({ length: count }, (_, i) => `n${i + 1}`);
const even = (nodes) => buildTable({ strategy: { type: 'slots' }, nodes });
const sum = (values) => values.reduce((total, value) => total + value, 0);
const shareOf = (table, load, id) => sum(load.filter((_, slot) => table[slot] === id)) / sum(load);
const movedShare = (from, to, load) => sum(load.filter((_, slot) => from[slot] !== to[slot])) / sum(load);
const chance = (slot, seed) => (hashKey(`${slot}`, seed) + 1) / 2 ** 32;

const nodes = named(3);
const current = even(nodes);
const skewed = current.map((owner, slot) => (owner === 'n1' ? 70 : 15) * 2 * chance(slot, 1));

test('70% of the bytes on one node are evened by moving its surplus alone, in a few runs', () => {
  const table = balanceLoad({ nodes, current, load: skewed });
  for (const id of nodes) expect(shareOf(table, skewed, id)).toBeCloseTo(1 / 3, 3);
  expect(movedShare(current, table, skewed)).toBeCloseTo(shareOf(current, skewed, 'n1') - 1 / 3, 3);
  expect(slotRuns(table).length).toBeLessThan(8);
  expect(balanceLoad({ nodes, current: table, load: skewed })).toBe(table);
});

test('any load is evened by weight, as nearly as its heaviest slot allows, and a second pass gains nothing', () => {
  const weights = fc.array(fc.constantFrom(0, 1, 1, 2, 5), { minLength: 1, maxLength: 12 });
  const shape = fc.record({ seed: fc.nat(), tail: fc.constantFrom(0, 0.5, 1), filled: fc.constantFrom(0.005, 0.1, 1) });
  const property = fc.property(weights, shape, (drawn, { seed, tail, filled }) => {
    const nodes = [1, ...drawn].map((weight, i) => ({ id: `n${i + 1}`, weight }));
    const total = 1 + sum(drawn);
    const current = even(named(nodes.length));
    const load = current.map((_, slot) => (chance(slot, seed) <= filled ? chance(-slot, seed) ** -tail : 0));
    const peakOf = (table) =>
      Math.max(...nodes.map(({ id, weight }) => (weight ? (shareOf(table, load, id) * total) / weight : 0)));
    const table = balanceLoad({ nodes, current, load });
    const heaviest = Math.max(...load) / sum(load);
    expect(table.every((owner) => nodes.some(({ id, weight }) => id === owner && weight > 0))).toBe(true);
    expect(peakOf(table)).toBeLessThan(1.02 + heaviest * total);
    expect(peakOf(balanceLoad({ nodes, current: table, load }))).toBeGreaterThan(peakOf(table) * 0.97);
  });
  fc.assert(property, { seed: 1, numRuns: 40 });
});

test('a slot too big to balance stays alone where it is, and is named', () => {
  const load = current.map((_, slot) => (slot === 77 ? 16_383 : 1));
  const table = balanceLoad({ nodes, current, load });
  expect(nodes.map((id) => shareOf(table, load, id).toFixed(3))).toEqual(['0.500', '0.250', '0.250']);
  expect(oversizedSlots(nodes, table, load)).toMatchObject([{ slot: 77, node: 'n1', load: 16_383 }]);
});

test('beside a giant slot, the other nodes are still evened, and a newcomer shares what is left', () => {
  const load = current.map((owner, slot) => (slot === 77 ? 1e6 : { n1: 0, n2: 2, n3: 1 }[owner]));
  const table = balanceLoad({ nodes, current, load });
  expect(shareOf(table, load, 'n2') / shareOf(table, load, 'n3')).toBeCloseTo(1, 2);
  const next = changeTable({ strategy: { type: 'slots' }, current: table, before: nodes, after: named(4), load });
  expect(shareOf(next, load, 'n4') / shareOf(next, load, 'n3')).toBeCloseTo(1, 2);
});

test('under a Zipf load, each giant slot ends alone and the other nodes alike', () => {
  const nodes = named(100);
  const load = current.map((_, slot) => chance(slot, 3) ** -1.1);
  const table = balanceLoad({ nodes, current: even(nodes), load });
  const shares = nodes.map((id) => shareOf(table, load, id) * sum(load)).sort((a, b) => b - a);
  const slots = load.toSorted((a, b) => b - a);
  shares.forEach((share, rank) => expect(share).toBeLessThan(1.03 * Math.max(slots[rank], shares.at(-1))));
});

test('a few heavy slots on one node are parted, without dragging idle ones along', () => {
  const load = current.map((_, slot) => [50, 30, 20, 25, 25][slot / 100] ?? 0);
  const table = balanceLoad({ nodes, current, load });
  expect(nodes.map((id) => Math.round(shareOf(table, load, id) * 150))).toEqual([50, 50, 50]);
  expect(table.filter((owner, slot) => owner !== current[slot])).toHaveLength(4);
});

test('traffic is evened by moving the slots with the fewest bytes', () => {
  const cost = current.map((_, slot) => (slot % 4 === 0 ? 10_000 : 10));
  const table = balanceLoad({ nodes, current, load: skewed, cost });
  for (const id of nodes) expect(shareOf(table, skewed, id)).toBeCloseTo(1 / 3, 2);
  expect(movedShare(current, table, cost)).toBeLessThan(0.005);
});

test('a balanced table survives an added node, even with no load left to measure', () => {
  const balanced = balanceLoad({ nodes, current, load: skewed });
  const [measured, blind] = [skewed, skewed.map(() => 0)].map((load) =>
    changeTable({ strategy: { type: 'slots' }, current: balanced, before: nodes, after: named(4), load }),
  );
  for (const next of [measured, blind]) {
    expect(new Set(next.filter((owner, slot) => owner !== balanced[slot]))).toEqual(new Set(['n4']));
  }
  for (const id of named(4)) expect(shareOf(measured, skewed, id)).toBeCloseTo(0.25, 2);
  const slots = current.map(() => 1);
  for (const id of nodes) expect(shareOf(blind, slots, id) / shareOf(balanced, slots, id)).toBeCloseTo(0.75, 2);
});

test("a removed node's load goes to the emptiest, and nothing else moves", () => {
  const next = changeTable({ strategy: { type: 'slots' }, current, before: nodes, after: named(2), load: skewed });
  expect(next).toEqual(current.map((owner) => (owner === 'n3' ? 'n2' : owner)));
});

test('a node that joins 1,000 gets its share, though no other has a whole slot to spare', () => {
  const [before, after] = [named(1000), named(1001)];
  const load = current.map((_, slot) => 1 + chance(slot, 2));
  const balanced = balanceLoad({ nodes: before, current: even(before), load });
  const next = changeTable({ strategy: { type: 'slots' }, current: balanced, before, after, load });
  expect(Math.abs(shareOf(next, load, 'n1001') * 1001 - 1)).toBeLessThan(0.1);
  expect(movedShare(balanced, next, load)).toBeCloseTo(shareOf(next, load, 'n1001'), 9);
});

test('refuses a measure of the wrong shape', () => {
  expect(() => balanceLoad({ nodes, current, load: [1] })).toThrow(/16384 numbers/);
  expect(() => balanceLoad({ nodes, current, load: skewed.with(0, NaN) })).toThrow(/0 or more/);
});
