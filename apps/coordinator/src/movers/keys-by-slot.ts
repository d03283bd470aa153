import { keyOf, nameOf } from '../redis/key-list.ts';
import type { MemoryBudget } from './memory-budget.ts';

/** Some keys, each with a value, that can be listed by slot. */
export class KeysBySlot<T = true> {
  size = 0;
  readonly #slots = new Map<number, Map<string, T>>();

  constructor(private readonly budget: MemoryBudget) {}

  set(slot: number, key: Buffer, value: T): void {
    const name = nameOf(key);
    const values = this.#slots.get(slot) ?? new Map<string, T>();
    if (!values.has(name)) {
      this.budget.spend(name);
      this.size++;
    }
    this.#slots.set(slot, values.set(name, value));
  }

  get(slot: number, key: Buffer): T | undefined {
    return this.#slots.get(slot)?.get(nameOf(key));
  }

  has(slot: number, key: Buffer): boolean {
    return this.get(slot, key) !== undefined;
  }

  delete(slot: number, name: string): void {
    const values = this.#slots.get(slot);
    if (!values?.delete(name)) return;
    if (values.size === 0) this.#slots.delete(slot);
    this.budget.refund(name);
    this.size--;
  }

  count(slots: readonly number[]): number {
    return slots.reduce((sum, slot) => sum + (this.#slots.get(slot)?.size ?? 0), 0);
  }

  entries(slots: readonly number[]): [slot: number, name: string, value: T][] {
    const entries: [number, string, T][] = [];
    if (this.size === 0) return entries;
    for (const slot of slots) this.#slots.get(slot)?.forEach((value, name) => entries.push([slot, name, value]));
    return entries;
  }

  /** Removes the keys of these slots, and gives them. */
  take(slots: readonly number[]): Buffer[] {
    return this.entries(slots).map(([slot, name]) => {
      this.delete(slot, name);
      return keyOf(name);
    });
  }
}
