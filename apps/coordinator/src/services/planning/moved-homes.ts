import { homesOf, type KeyMapping, type SlotTable } from '@slotwise/placement';
import type { MovedHome, SlotLoad } from '@slotwise/protocol';

/** The homes and whole databases that change node between two tables. */
export const movedHomes = (keyMapping: KeyMapping, current: SlotTable, next: SlotTable, load: SlotLoad): MovedHome[] =>
  homesOf(keyMapping)
    .filter(({ slot }) => current[slot] !== next[slot])
    .map((home) => ({
      ...home,
      from: current[home.slot]!,
      to: next[home.slot]!,
      keys: Math.round(load.keys[home.slot]!),
      bytes: load.bytes[home.slot]!,
    }));
