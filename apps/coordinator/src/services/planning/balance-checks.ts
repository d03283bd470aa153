import { explainGathering, type KeyMapping, oversizedSlots, slotRuns, type SlotTable } from '@slotwise/placement';
import { type Check, type HotSpots, inDatabase, type Plan, type PlanRequest, tableOf } from '@slotwise/protocol';
import { percent, total } from '../../model/figures.ts';
import type { PlanningLoad } from '../diagnosis/load-estimator.ts';
import { measureOf } from './next-table.ts';
import { peakExcess, trafficNoise } from './traffic-range.ts';

const NAMED_SLOTS = 10;
const UNEVEN = 0.1;

/** Warns of flaws in the planned slot table. None of these warnings stops a plan. */
export function checkBalance(
  plan: Plan,
  request: PlanRequest,
  keyMapping: KeyMapping,
  load: PlanningLoad,
  hotKeys: () => HotSpots['keys'],
): Check[] {
  const idle = plan.nodes.filter(({ change, weight, after }) => change === 'added' && weight > 0 && after.slots === 0);
  const checks = idle.map(({ id }): Check => {
    const message = `Node ${id} joins but gets no slots. Give it a range or more weight, or move slots to it.`;
    return { name: 'balance', verdict: 'warn', node: id, message };
  });
  const by = request.balanceBy ?? plan.strategy.balanceBy;
  if (by === undefined || by === 'slots') return checks;

  const measure = measureOf(load, by).load;
  const whole = total(measure);
  if (whole === 0) {
    const message = `No ${by === 'memory' ? 'data' : 'traffic'} was measured, so nothing is balanced by it.`;
    return [...checks, { name: 'balance', verdict: 'warn', message }];
  }

  const nodes = plan.nodes.filter(({ change }) => change !== 'removed');
  const table = tableOf({ nodes });
  const keys =
    by === 'memory'
      ? load.biggestKeys.map((key) => ({ ...key, amount: key.bytes }))
      : hotKeys().map((key) => ({ ...key, amount: key.callsPerSecond }));
  const oversized = oversizedSlots(nodes, table, measure).slice(0, NAMED_SLOTS);
  for (const { slot, node, load: amount, fairShare } of oversized) {
    const culprit = keys.find((key) => key.slot === slot && key.amount > amount / 2);
    const remedy = culprit
      ? `Most of that is the key ${culprit.key}${inDatabase(culprit.db)}: ${by === 'memory' ? 'split it' : 'cache it in the clients, or split it'}.`
      : (explainGathering(keyMapping, slot) ?? 'Spread its keys over more slots, as with a finer hash tag.');
    const message =
      `Slot ${slot} is too big to balance: it has ${percent(amount / whole)} of the ${by}, ` +
      `and the fair share of ${node} is ${percent(fairShare / whole)}. ${remedy}`;
    checks.push({ name: 'balance', verdict: 'warn', node, message });
  }
  return by === 'traffic'
    ? [...checks, checkTraffic(plan, nodes, load)]
    : checks.length > 0
      ? checks
      : [checkMemory(nodes, measure)];
}

function checkMemory(nodes: Plan['nodes'], bytes: number[]): Check {
  const peak = peakExcess(nodes, bytes);
  const message = `The fullest node ends ${percent(peak)} above its fair share of the memory.`;
  return { name: 'balance', verdict: peak > UNEVEN ? 'warn' : 'pass', message };
}

function checkTraffic({ trafficExcess: range }: Plan, nodes: Plan['nodes'], load: PlanningLoad): Check {
  const isVague = trafficNoise(nodes, load.trafficVariance) > UNEVEN;
  const sentences = [
    range &&
      `The busiest node ends ${percent(range.low)} to ${percent(range.high)} above its fair share of the traffic.`,
    isVague && 'Too little traffic has been reported to balance it closely. Plan again in a few minutes.',
  ];
  const verdict = range && range.high <= UNEVEN ? 'pass' : 'warn';
  return { name: 'balance', verdict, message: sentences.filter(Boolean).join(' ') };
}

/** Says why a balance by traffic may fall short while the slots of the last one stay put. */
export function checkJustBalanced({ trafficExcess }: Plan, { balanceBy }: PlanRequest, slots: number): Check[] {
  if (balanceBy !== 'traffic' || slots === 0 || (trafficExcess?.low ?? 0) <= UNEVEN) return [];
  const message = 'The slots that were balanced in the last ten minutes stay put, so a later plan may do better.';
  return [{ name: 'balance', verdict: 'warn', message }];
}

/** Warns if a plan cuts a `range` cluster into more ranges than its request and its new nodes account for. */
export function checkRanges({ strategy, nodes }: Plan, request: PlanRequest, current: SlotTable): Check[] {
  if (strategy.type !== 'range' || request.strategy || request.moves) return [];
  const [before, after] = [slotRuns(current).length, slotRuns(tableOf({ nodes })).length];
  if (after <= before + nodes.length) return [];
  return [{ name: 'ranges', verdict: 'warn', message: `The cluster's ${before} ranges become ${after}.` }];
}
