import { type Call, SOLE_OWNER } from '../connections/call.ts';

/** The slots that some calls touch. A script without keys may touch every slot. */
export class SlotSet {
  readonly #slots = new Set<number>();

  add(call: Call): void {
    for (const slot of call.slot === SOLE_OWNER ? [SOLE_OWNER] : call.slots) this.#slots.add(slot);
  }

  overlaps(call: Call): boolean {
    const slots = this.#slots;
    if (call.slot === SOLE_OWNER) return slots.size > 0;
    return call.slots.some((slot) => slots.has(slot) || slots.has(SOLE_OWNER));
  }
}
