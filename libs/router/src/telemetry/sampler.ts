import { type ClientReport, keyText, REPORT_LIMITS } from '@slotwise/protocol/wire';
import { type Argument, idOf } from '@slotwise/resp';
import type { Databases } from '../databases.ts';

const MAX_KEYS = 2048;
/** The gap between samples doubles after this many, so a quiet client is counted exactly and a busy one cheaply. */
const SAMPLES_PER_GAP = 256;
const MAX_GAP = 1024;

const byCalls = <T>(counts: Map<T, number>, most: number) => [...counts].sort((a, b) => b[1] - a[1]).slice(0, most);

/** Estimates which keys and slots are busiest. A call that is not sampled costs one decrement. */
export class Sampler {
  countdown = 1;
  /** How many keys the next sample stands for. */
  weight = 1;
  #samples = 0;
  /** Each key's id follows the number of its database and a space. */
  #keys = new Map<string, number>();
  #slots = new Map<number, number>();

  constructor(private readonly withKeys: boolean) {}

  take(db: number, key: Argument, slot: number): void {
    this.#slots.set(slot, (this.#slots.get(slot) ?? 0) + this.weight);
    if (this.withKeys && key.length <= REPORT_LIMITS.keyLength) {
      // Copy the key, since a session's key is a slice that would keep all of its request in memory.
      const id = `${db} ${idOf(Buffer.from(key))}`;
      this.#keys.set(id, (this.#keys.get(id) ?? 0) + this.weight);
      if (this.#keys.size > MAX_KEYS) this.#keys = new Map(byCalls(this.#keys, MAX_KEYS / 2));
    }
    // A fixed gap could fall in step with a repeating pattern of calls.
    const gap = Math.min(MAX_GAP, 2 ** Math.floor(++this.#samples / SAMPLES_PER_GAP));
    this.countdown = this.weight = 1 + Math.floor(Math.random() * (2 * gap - 1));
  }

  /** Is called when the key mapping has changed. */
  forgetSlots(): void {
    this.#slots.clear();
  }

  /** Returns the estimates since the last call, and starts afresh. */
  drain(databases: Databases): Pick<ClientReport, 'hotKeys' | 'slotCalls'> {
    const hotKeys = byCalls(this.#keys, REPORT_LIMITS.hotKeys).flatMap(([id, calls]) => {
      const db = parseInt(id);
      if (!databases.has(db)) return [];
      const key = Buffer.from(id.slice(id.indexOf(' ') + 1), 'latin1');
      const slot = databases.get(db).slotOf(key);
      return { key: keyText(key).slice(0, REPORT_LIMITS.keyLength), db: db || undefined, slot, calls };
    });
    const slotCalls = byCalls(this.#slots, REPORT_LIMITS.slots);
    this.#keys.clear();
    this.#slots.clear();
    this.#samples = 0;
    this.countdown = this.weight = 1;
    return { hotKeys, slotCalls };
  }
}
