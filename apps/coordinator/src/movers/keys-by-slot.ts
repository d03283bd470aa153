import { nameOf } from '../redis/key-list.ts';
import type { Allowance } from './allowance.ts';

/** Something known about each of some keys, looked up by slot. */
export class KeysBySlot<T> {
  readonly #slots = new Map<number, Map<string, T>>();

  constructor(private readonly allowance: Allowance) {}

  set(slot: number, key: Buffer, value: T): void {
    const name = nameOf(key);
    const values = this.#slots.get(slot) ?? new Map<string, T>();
    if (!values.has(name)) this.allowance.spend(name);
    this.#slots.set(slot, values.set(name, value));
  }

  delete(slot: number, name: string): void {
    if (this.#slots.get(slot)?.delete(name)) this.allowance.refund(name);
  }

  entries(slots: readonly number[]): [slot: number, name: string, value: T][] {
    if (this.#slots.size === 0) return [];
    return slots.flatMap((slot) =>
      Array.from(this.#slots.get(slot) ?? [], ([name, value]): [number, string, T] => [slot, name, value]),
    );
  }
}
