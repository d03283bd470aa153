import { SLOT_COUNT, slotRuns, type SlotTable } from '@slotwise/placement';

/** Slots run in reading order, 256 to a row. */
export const COLUMNS = 256;
export const ROWS = SLOT_COUNT / COLUMNS;

const clamp = (value: number, count: number) => Math.min(Math.max(Math.floor(value), 0), count - 1);

export const clampSlot = (slot: number) => clamp(slot, SLOT_COUNT);

/** The slot under a pointer, or the nearest one where the pointer is outside the grid. */
export function slotAt(event: { clientX: number; clientY: number; currentTarget: Element }): number {
  const { left, top, width, height } = event.currentTarget.getBoundingClientRect();
  const row = clamp(((event.clientY - top) / height) * ROWS, ROWS);
  return row * COLUMNS + clamp(((event.clientX - left) / width) * COLUMNS, COLUMNS);
}

export const slotsBetween = (a: number, b: number) =>
  Array.from({ length: Math.abs(a - b) + 1 }, (_, i) => Math.min(a, b) + i);

/** The centre of a slot's cell, as CSS offsets within the grid. */
export const centreOf = (slot: number) => ({
  left: `${(((slot % COLUMNS) + 0.5) / COLUMNS) * 100}%`,
  top: `${((Math.floor(slot / COLUMNS) + 0.5) / ROWS) * 100}%`,
});

/** An SVG path, one unit to a cell, that covers these ascending slots. */
export function pathOver(slots: readonly number[]): string {
  let path = '';
  for (let i = 0; i < slots.length; i++) {
    const first = slots[i]!;
    while (slots[i + 1] === slots[i]! + 1 && slots[i + 1]! % COLUMNS !== 0) i++;
    const length = slots[i]! - first + 1;
    path += `M${first % COLUMNS} ${Math.floor(first / COLUMNS)}h${length}v1h-${length}z`;
  }
  return path;
}

const LABEL_ROWS = 4;

/** Where to write an owner's name: in the middle of each run that is tall enough to hold it. */
export function labelsOf(table: SlotTable): { node: string; top: string }[] {
  return slotRuns(table)
    .filter(({ start, end }) => end - start >= LABEL_ROWS * COLUMNS)
    .map(({ node, start, end }) => ({ node, top: `${((start + end) / 2 / SLOT_COUNT) * 100}%` }));
}
