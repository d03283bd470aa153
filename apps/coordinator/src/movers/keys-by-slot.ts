import { type DbKey, idOf, keyOfId } from '../redis/db-key.ts';
import type { MemoryBudget } from './memory-budget.ts';

/** Some keys, each with a value, that can be listed by slot. */
export class KeysBySlot<T = true> {
  size = 0;
  readonly #slots = new Map<number, Map<string, T>>();

  constructor(private readonly budget: MemoryBudget) {}

  set(slot: number, key: DbKey, value: T): void {
    const id = idOf(key);
    const values = this.#slots.get(slot) ?? new Map<string, T>();
    if (!values.has(id)) {
      this.budget.spend(id);
      this.size++;
    }
    this.#slots.set(slot, values.set(id, value));
  }

  get(slot: number, key: DbKey): T | undefined {
    return this.#slots.get(slot)?.get(idOf(key));
  }

  has(slot: number, key: DbKey): boolean {
    return this.get(slot, key) !== undefined;
  }

  delete(slot: number, id: string): void {
    const values = this.#slots.get(slot);
    if (!values?.delete(id)) return;
    if (values.size === 0) this.#slots.delete(slot);
    this.budget.refund(id);
    this.size--;
  }

  count(slots: readonly number[]): number {
    return slots.reduce((sum, slot) => sum + (this.#slots.get(slot)?.size ?? 0), 0);
  }

  entries(slots: readonly number[]): [slot: number, id: string, value: T][] {
    const entries: [number, string, T][] = [];
    if (this.size === 0) return entries;
    for (const slot of slots) this.#slots.get(slot)?.forEach((value, id) => entries.push([slot, id, value]));
    return entries;
  }

  /** Removes the keys of these slots, and gives them. */
  take(slots: readonly number[]): DbKey[] {
    return this.entries(slots).map(([slot, id]) => {
      this.delete(slot, id);
      return keyOfId(id);
    });
  }
}
