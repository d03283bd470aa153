import { parseSlots } from '@slotwise/placement';

const parsed = new WeakMap<object, readonly number[]>();

/** The slots of a node or of a sample of it, parsed once. Neither is ever changed in place. */
export function ownedSlots(owner: { readonly slots: string }): readonly number[] {
  if (!parsed.has(owner)) parsed.set(owner, parseSlots(owner.slots));
  return parsed.get(owner)!;
}

/** Adds up one figure of each of these slots. */
export function sumOver(slots: readonly number[], figures: ArrayLike<number>): number {
  let sum = 0;
  for (const slot of slots) sum += figures[slot]!;
  return sum;
}
