import { SLOT_COUNT } from '@slotwise/placement';
import type { Plan } from '@slotwise/protocol';
import { formatBytes, formatList, formatShare, plural } from '../ui/format.ts';

const MAX_WARNINGS = 5;

/** What an operator should agree to before this plan starts, in sentences. Empty for a routine plan. */
export function risksOf(plan: Plan, strategyNow: Plan['strategy']['type']): string[] {
  const idsWhere = (test: (node: Plan['nodes'][number]) => boolean) => plan.nodes.filter(test).map(({ id }) => id);
  const removed = idsWhere(({ change }) => change === 'removed');
  const drained = idsWhere(({ change, before, after }) => change === 'kept' && before.slots > 0 && after.slots === 0);
  const warnings = plan.checks.filter(({ verdict }) => verdict === 'warn').map(({ message }) => message);
  return [
    removed.length > 0 &&
      `${formatList(removed)} will hand over every slot and leave the cluster. Switch nothing off until the report says that it is safe.`,
    drained.length > 0 && `${formatList(drained)} will hand over every slot, so the other nodes carry all the traffic.`,
    plan.strategy.type !== strategyNow &&
      `The strategy changes from ${strategyNow} to ${plan.strategy.type}, and later plans will follow it.`,
    plan.slotsMoved > SLOT_COUNT / 2 &&
      `${formatShare(plan.slotsMoved / SLOT_COUNT)} of all slots will move, which copies about ${formatBytes(plan.bytesMoved)}.`,
    ...warnings.slice(0, MAX_WARNINGS),
    warnings.length > MAX_WARNINGS && `The checks give ${plural(warnings.length - MAX_WARNINGS, 'more warning')}.`,
  ].filter((risk) => risk !== false);
}
