import { buildTable, formatSlots, hashKey, SLOT_COUNT, slotRuns, slotsByOwner } from '@slotwise/placement';
import { expect, test } from 'vitest';
import { SlotTraffic } from '../diagnosis/slot-traffic.ts';
import { nextTable } from './next-table.ts';
import { peakExcess, trafficRange } from './traffic-range.ts';

const NODES = ['n1', 'n2', 'n3', 'n4'].map((id) => ({ id, weight: 1 }));
const EVEN = buildTable({ strategy: { type: 'slots' }, nodes: NODES });
const nodesOf = (table) =>
  NODES.map((node) => ({ ...node, slots: formatSlots(slotsByOwner(table).get(node.id) ?? []) }));

/** Known loads of each slot, all of which overload n1. */
const LOADS = {
  'a few busy keys': (slot, rank) => (EVEN[slot] === 'n1' ? 3 : 1) / rank ** 0.9,
  'a long tail': (slot, rank) => (EVEN[slot] === 'n1' ? 3 : 1) / rank ** 0.5,
  'no key that stands out': (slot) => (EVEN[slot] === 'n1' ? 3 : 1),
};

/** A client that draws its calls from a known load, counts one in three, and reports every five seconds. */
function clientOf(shape, callsPerSecond, seed) {
  let draws = 0;
  const random = () => hashKey(String(draws++), seed) / 2 ** 32;
  const truth = EVEN.map((_, slot) => LOADS[shape](slot, 2 + (((slot + seed) * 7919) % SLOT_COUNT)));
  let sum = 0;
  const upTo = truth.map((load) => (sum += load));
  const draw = () => {
    const at = random() * sum;
    let slot = 0;
    for (let step = SLOT_COUNT / 2; step >= 1; step /= 2) if (upTo[slot + step - 1] < at) slot += step;
    return slot;
  };
  const traffic = new SlotTraffic();
  let [reports, latest] = [0, []];
  return {
    truth,
    run(seconds) {
      for (const end = reports + seconds / 5; reports < end; reports++) {
        latest = Array.from({ length: (callsPerSecond * 5) / 3 }, () => [draw(), 3]);
        traffic.add(latest, reports, reports * 5000);
      }
    },
    plan(current, { strategy = { type: 'slots' }, justBalanced = [] } = {}) {
      const { shares, variance } = traffic.estimate(current);
      const latestCalls = EVEN.map(() => 0);
      for (const [slot, calls] of latest) latestCalls[slot] += calls / 5;
      const [keys, calls] = [EVEN.map(() => 1), Array.from(shares, (share) => share * callsPerSecond)];
      const load = { keys, bytes: keys, callsPerSecond: calls, trafficVariance: variance, latestCalls };
      const request = { balanceBy: 'traffic' };
      const { table } = nextTable({ strategy, current, before: NODES, after: NODES, request, load, justBalanced });
      return { table, range: trafficRange(nodesOf(table), load), actual: peakExcess(nodesOf(table), truth) };
    },
  };
}

const CASES = Object.keys(LOADS).flatMap((shape) => [300, 800].map((rate) => [shape, rate]));

test.for(CASES)('with %s at %i calls a second, the promised range holds, and the next plans rest', ([shape, rate]) => {
  for (const seed of [1, 2, 3]) {
    const client = clientOf(shape, rate, seed);
    client.run(15);
    const early = client.plan(EVEN);
    expect(early.actual).toBeLessThanOrEqual(early.range.high);
    expect(early.range.high).toBeGreaterThan(0.1);

    client.run(285);
    const { table, range, actual } = client.plan(EVEN);
    expect(actual).toBeGreaterThanOrEqual(range.low);
    expect(actual).toBeLessThanOrEqual(range.high);
    expect(range.high).toBeLessThan(0.1);
    for (let preview = 0; preview < 5; preview++) {
      client.run(5);
      expect(client.plan(table).table.filter((owner, slot) => owner !== table[slot]).length).toBe(0);
    }
  }
});

test('slots that were just balanced stay, even where moving them back would be the cheapest', () => {
  const client = clientOf('a few busy keys', 800, 1);
  client.run(300);
  const justBalanced = client.plan(EVEN).table.flatMap((owner, slot) => (owner === EVEN[slot] ? [] : slot));
  const { table, actual } = client.plan(EVEN, { justBalanced });
  expect(justBalanced.filter((slot) => table[slot] !== EVEN[slot])).toEqual([]);
  expect(actual).toBeLessThan(peakExcess(nodesOf(EVEN), client.truth));
});

test('the boundaries of a range cluster shift, and its ranges keep their number and order', () => {
  const client = clientOf('a long tail', 800, 1);
  client.run(300);
  const current = EVEN.map((owner, slot) => (slot > 15_000 ? 'n2' : owner));
  const { table, range, actual } = client.plan(current, { strategy: { type: 'range' } });
  expect(slotRuns(table).map(({ node }) => node)).toEqual(['n1', 'n2', 'n3', 'n4', 'n2']);
  expect(actual).toBeLessThanOrEqual(range.high);
  expect(range.high).toBeLessThan(0.1);
});
