import { oversizedSlots, parseSlots } from '@slotwise/placement';
import { type Check, type HotSpots, type Plan, type PlanRequest, type SlotLoad, tableOf } from '@slotwise/protocol';
import { percent, total } from '../../model/figures.ts';
import { measureOf } from './next-table.ts';

const NAMED_SLOTS = 10;
const UNEVEN = 0.1;

/** Warns of flaws in the planned slot table. None of these warnings stops a plan. */
export function checkBalance(
  plan: Plan,
  request: PlanRequest,
  load: SlotLoad,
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
      ? `Most of that is the key ${culprit.key}: ${by === 'memory' ? 'split it' : 'cache it in the clients, or split it'}.`
      : 'Spread its keys over more slots, as with a finer hash tag.';
    const message =
      `Slot ${slot} is too big to balance: it has ${percent(amount / whole)} of the ${by}, ` +
      `and the fair share of ${node} is ${percent(fairShare / whole)}. ${remedy}`;
    checks.push({ name: 'balance', verdict: 'warn', node, message });
  }
  if (checks.length > 0) return checks;

  const weights = total(nodes.map(({ weight }) => weight));
  const excess = ({ slots, weight }: (typeof nodes)[number]) =>
    weight === 0 ? 0 : (total(parseSlots(slots).map((slot) => measure[slot]!)) / whole) * (weights / weight) - 1;
  const peak = Math.max(0, ...nodes.map(excess));
  const message = `The fullest node ends ${percent(peak)} above its fair share of the ${by}.`;
  return [{ name: 'balance', verdict: peak > UNEVEN ? 'warn' : 'pass', message }];
}
