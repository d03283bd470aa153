import { SLOT_COUNT, type SlotTable } from '@slotwise/placement';
import { maxOf } from '../ui/format.ts';
import type { ColourOf } from '../ui/node.tsx';
import { HEAT, type Rgb } from '../ui/palette.ts';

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

/** On a square-root scale, since one hot slot would otherwise flatten all the others. Empty slots stay blank. */
export function paintAmounts(amounts: readonly number[]): Pixels {
  const peak = maxOf(amounts, (amount) => amount);
  return paint(
    () => HEAT,
    (slot) => (amounts[slot] ? 0.08 + 0.92 * Math.sqrt(amounts[slot] / peak) : 0),
  );
}

/** A copy in which all but these slots are faint; the picture itself where there are none. */
export function spotlight(pixels: Pixels, slots: readonly number[]): Pixels {
  if (slots.length === 0) return pixels;
  const lit = pixels.slice();
  for (let at = 3; at < lit.length; at += 4) lit[at]! *= FAINT;
  for (const slot of slots) lit[slot * 4 + 3] = pixels[slot * 4 + 3]!;
  return lit;
}
