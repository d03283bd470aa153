// A model cluster's keys are numbers. Each has the slot of that number, unless the mapping has it in a group named for another.
import { SLOT_COUNT } from './slot-count.ts';

/** The last two are seldom written, like those of a queue that is yet to be used. */
export const KEY_COUNT = SLOT_COUNT + 2;
export const KEYS = Array.from({ length: KEY_COUNT }, (_, key) => key);
export const [BUSY_KEYS, IDLE_KEYS] = [KEYS.slice(0, SLOT_COUNT), KEYS.slice(SLOT_COUNT)];

export function slotOf({ groups }, key) {
  for (const slot in groups) if (groups[slot].includes(String(key))) return Number(slot);
  return key % SLOT_COUNT;
}

export const keysOfSlots = (mapping, slots) => KEYS.filter((key) => slots.includes(slotOf(mapping, key)));

export const changedKeys = ({ before, after }) => KEYS.filter((key) => slotOf(before, key) !== slotOf(after, key));

/** The mapping that gives each key the slot at its position. */
export function mappingOf(slots) {
  const groups = {};
  for (const [key, slot] of slots.entries()) (groups[slot] ??= []).push(String(key));
  return { type: 'crc16', groups };
}
