import { PlacementError } from '../errors.ts';
import { SLOT_COUNT } from './slot-count.ts';

export { SLOT_COUNT };

/** The id of each slot's owner. */
export type SlotTable = readonly string[];

export interface SlotMove {
  from: string;
  to: string;
  slots: number[];
}

/** Neighbouring slots with one owner, from `start` up to but not including `end`. */
export interface SlotRun {
  node: string;
  start: number;
  end: number;
}

/** Each owner's slots, ascending. */
export function slotsByOwner(table: SlotTable): Map<string, number[]> {
  const owned = new Map<string, number[]>();
  table.forEach((owner, slot) => {
    const slots = owned.get(owner);
    if (slots) slots.push(slot);
    else owned.set(owner, [slot]);
  });
  return owned;
}

/** The slots that change owner, one entry for each pair of source and target. */
export function diffTables(from: SlotTable, to: SlotTable): SlotMove[] {
  return [...slotsByOwner(from)].flatMap(([source, slots]) => {
    const moves = new Map<string, SlotMove>();
    for (const slot of slots) {
      const target = to[slot]!;
      if (target === source) continue;
      const move = moves.get(target);
      if (move) move.slots.push(slot);
      else moves.set(target, { from: source, to: target, slots: [slot] });
    }
    return [...moves.values()];
  });
}

export function slotRuns(table: SlotTable): SlotRun[] {
  const runs: SlotRun[] = [];
  table.forEach((node, slot) => {
    const last = runs.at(-1);
    if (last?.node === node) last.end++;
    else runs.push({ node, start: slot, end: slot + 1 });
  });
  return runs;
}

export function fillTable(ownerOf: (slot: number) => string): string[] {
  const table = new Array<string>(SLOT_COUNT);
  for (let slot = 0; slot < SLOT_COUNT; slot++) table[slot] = ownerOf(slot);
  return table;
}

export function checkTable(table: SlotTable): void {
  if (table.length === SLOT_COUNT) return;
  throw new PlacementError('invalid-argument', `A slot table has ${SLOT_COUNT} entries, not ${table.length}.`);
}
