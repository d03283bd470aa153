import { nameOf } from '../nodes/key-list.ts';

/** Something known about each of some keys, looked up by slot. */
export class KeysBySlot<T> {
  readonly #slots = new Map<number, Map<string, T>>();

  set(slot: number, key: Buffer, value: T): void {
    this.#slots.set(slot, (this.#slots.get(slot) ?? new Map<string, T>()).set(nameOf(key), value));
  }

  delete(slot: number, name: string): void {
    this.#slots.get(slot)?.delete(name);
  }

  entries(slots: readonly number[]): [slot: number, name: string, value: T][] {
    if (this.#slots.size === 0) return [];
    return slots.flatMap((slot) =>
      Array.from(this.#slots.get(slot) ?? [], ([name, value]): [number, string, T] => [slot, name, value]),
    );
  }
}
