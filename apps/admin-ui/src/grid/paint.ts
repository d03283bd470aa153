import { SLOT_COUNT, type SlotTable } from '@slotwise/placement';
import type { ColourOf } from '../ui/node.tsx';
import { HEAT, nodeColour, type Rgb } from '../ui/palette.ts';

/** Red, green, blue and opacity of each slot. Faint slots let the page through, so one picture suits both themes. */
export type Pixels = Uint8ClampedArray<ArrayBuffer>;

const OPAQUE = 255;
const FAINT = 0.25;

function paint(colourAt: (slot: number) => Rgb, strengthAt: (slot: number) => number = () => 1): Pixels {
  const pixels = new Uint8ClampedArray(SLOT_COUNT * 4);
  for (let slot = 0; slot < SLOT_COUNT; slot++) {
    const colour = colourAt(slot);
    pixels[slot * 4] = colour[0];
    pixels[slot * 4 + 1] = colour[1];
    pixels[slot * 4 + 2] = colour[2];
    pixels[slot * 4 + 3] = OPAQUE * strengthAt(slot);
  }
  return pixels;
}

export const paintOwners = (table: SlotTable, colourOf: ColourOf): Pixels => paint((slot) => colourOf(table[slot]!));

export interface Scale {
  /** The amount that gets the full colour. */
  full: number;
  peak: number;
}

/** The scale ends where the top hundredth of the slots in use begins, since one hot slot would flatten all others. */
export function scaleOf(amounts: readonly number[]): Scale {
  const used = Float64Array.from(amounts.filter(Boolean)).sort();
  return { full: used[Math.floor(used.length * 0.99)] ?? 0, peak: used.at(-1) ?? 0 };
}

/** Empty slots stay blank. */
export const paintAmounts = (amounts: readonly number[], full: number): Pixels =>
  paint(
    () => HEAT,
    (slot) => (amounts[slot] ? 0.1 + 0.9 * Math.min(amounts[slot] / full, 1) : 0),
  );

/** With more runs than this, faint owner colours would hide the highlighted slots. */
const MAX_FAINT_RUNS = 1024;
const BLANK = paint(
  () => nodeColour(undefined),
  () => FAINT / 2,
);

export const isScattered = (table: SlotTable) =>
  table.reduce((runs, owner, slot) => runs + Number(owner !== table[slot - 1]), 0) > MAX_FAINT_RUNS;

/** Returns a copy in which the other slots are faint, or grey if `plain`. With no slots, returns the picture itself. */
export function highlight(pixels: Pixels, slots: readonly number[], plain: boolean): Pixels {
  if (slots.length === 0) return pixels;
  const highlighted = (plain ? BLANK : pixels).slice();
  if (!plain) for (let at = 3; at < highlighted.length; at += 4) highlighted[at]! *= FAINT;
  const [from, to] = [new Uint32Array(pixels.buffer), new Uint32Array(highlighted.buffer)];
  for (const slot of slots) to[slot] = from[slot]!;
  return highlighted;
}
