import { parseSlots } from '@slotwise/placement';
import { type Plan, tableOf } from '@slotwise/protocol';

export interface PlanTables {
  before: string[];
  after: string[];
  /** The slots that change owner, ascending. */
  moving: number[];
}

/**
 * Returns the tables before and after a plan. A plan holds only the final table, so its moves are undone for the first.
 */
export function tablesOfPlan(plan: Pick<Plan, 'nodes' | 'moves'>): PlanTables {
  const after = tableOf(plan);
  const before = after.slice();
  for (const { from, slots } of plan.moves) for (const slot of parseSlots(slots)) before[slot] = from;
  return { before, after, moving: changedSlots(before, after) };
}

export const stillToMove = ({ moving, after }: PlanTables, table: readonly string[]) =>
  moving.filter((slot) => table[slot] !== after[slot]);

export function changedSlots(before: readonly string[], after: readonly string[]): number[] {
  const slots: number[] = [];
  for (let slot = 0; slot < after.length; slot++) if (before[slot] !== after[slot]) slots.push(slot);
  return slots;
}
