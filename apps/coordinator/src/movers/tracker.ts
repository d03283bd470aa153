import { randomBytes } from 'node:crypto';
import { RESERVED_PREFIX } from '@slotwise/protocol';
import type { Connection } from '../redis/connection.ts';
import { keyOf, nameOf } from '../redis/key-list.ts';
import { isReserved } from '../redis/scan.ts';
import type { Worker } from '../redis/worker.ts';
import type { Allowance } from './allowance.ts';
import type { Crew } from './crew.ts';

// With commands that the throttle does not take for a client's.
const TOUCH = `#!lua flags=allow-oom
redis.call('MSET', KEYS[1], 1)
redis.call('UNLINK', KEYS[1])`;

/** Writes a reserved key and deletes it again, even on a full node. */
export const touch = (connection: Connection, name: string): Promise<unknown> =>
  connection.call('EVAL', TOUCH, 1, RESERVED_PREFIX + name);

const BARRIER_TIMEOUT_MS = 10_000;

/**
 * Knows which keys of the moving slots have changed on a source since they were last read. A key is taken off the
 * list before it is read, so a write that the read missed always puts it back.
 */
export class Tracker {
  /** How many keys are listed. */
  size = 0;
  readonly #changed = new Map<number, Set<string>>();
  readonly #barriers = new Map<string, () => void>();
  #listener: Connection | undefined;

  constructor(
    private readonly crew: Crew,
    private readonly source: Worker,
    /** A key's slot if that is moving, otherwise -1. */
    private readonly movingSlot: (key: Buffer) => number,
    private readonly allowance: Allowance,
  ) {}

  async start(): Promise<void> {
    const listener = (this.#listener = await this.source.connect());
    this.crew.signal.throwIfAborted();
    listener.onClose((error) => this.#listener && this.crew.fail(error));
    listener.onInvalidation((keys) => this.#hear(keys));
    await listener.call('CLIENT', 'TRACKING', 'ON', 'BCAST', 'REDIRECT', await listener.call('CLIENT', 'ID'));
    await listener.call('subscribe', '__redis__:invalidate');
  }

  stop(): void {
    const listener = this.#listener;
    this.#listener = undefined;
    listener?.close();
  }

  #hear(keys: Buffer[] | null): void {
    if (!keys) return this.crew.fail(new Error(`Node ${this.source.node} was flushed during the copy.`));
    for (const key of keys) {
      // Whoever awaits a barrier resumes only after this loop, which matters: the keys come in no useful order.
      if (isReserved(key)) this.#barriers.get(key.toString())?.();
      else this.mark(key);
    }
  }

  mark(key: Buffer): void {
    const slot = this.movingSlot(key);
    if (slot < 0) return;
    const names = this.#changed.get(slot) ?? new Set();
    const name = nameOf(key);
    if (names.has(name)) return;
    this.#changed.set(slot, names.add(name));
    this.size++;
    this.allowance.spend(name);
  }

  has(key: Buffer): boolean {
    return this.#changed.get(this.movingSlot(key))?.has(nameOf(key)) ?? false;
  }

  count(slots: readonly number[]): number {
    return slots.reduce((sum, slot) => sum + (this.#changed.get(slot)?.size ?? 0), 0);
  }

  /** Takes the changed keys of these slots off the list. */
  take(slots: readonly number[]): Buffer[] {
    const keys: Buffer[] = [];
    for (const slot of slots) {
      for (const name of this.#changed.get(slot) ?? []) {
        keys.push(keyOf(name));
        this.allowance.refund(name);
      }
      this.#changed.delete(slot);
    }
    this.size -= keys.length;
    return keys;
  }

  /** Resolves once every write that the source has run so far is on the list. A PING could overtake those messages. */
  async barrier(): Promise<void> {
    const { signal } = this.crew;
    const name = `barrier:${randomBytes(8).toString('hex')}`;
    let heard = () => {};
    const arrival = new Promise<void>((resolve) => (heard = resolve));
    this.#barriers.set(RESERVED_PREFIX + name, heard);
    signal.addEventListener('abort', heard);
    const silence = setTimeout(
      () => this.crew.fail(new Error(`Node ${this.source.node} stopped reporting its writes.`)),
      BARRIER_TIMEOUT_MS,
    );
    try {
      await Promise.all([touch(this.source.connection, name), arrival]);
      signal.throwIfAborted();
    } finally {
      clearTimeout(silence);
      signal.removeEventListener('abort', heard);
      this.#barriers.delete(RESERVED_PREFIX + name);
    }
  }
}
