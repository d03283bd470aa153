import { databasesRemapped, SLOT_COUNT, type SlotMove } from '@slotwise/placement';
import { formerSlotOf } from '../decide/leftovers.ts';
import { COPY_SHARE } from '../model/migration-states.ts';
import { type DbKey, namesByDatabase } from '../redis/db-key.ts';
import { readFormatVersion } from '../redis/format-version.ts';
import { isReserved } from '../redis/scan.ts';
import type { Worker } from '../redis/worker.ts';
import { CopiedNames } from './copied-names.ts';
import type { AttemptWorkers } from './attempt-workers.ts';
import { databasesWithSlots, KeySpace } from './key-space.ts';
import { KeysBySlot } from './keys-by-slot.ts';
import type { MemoryBudget } from './memory-budget.ts';
import { Sample } from './sample.ts';
import type { SpoolSpace } from './spool.ts';
import type { Throttle } from './throttle.ts';

/** Keys of one database that go to one target. */
export interface Shipment {
  target: Worker;
  db: number;
  names: Buffer[];
}

/**
 * One source's share of a pass: where its slots go, and which keys need a new copy.
 * Its mover lists a key in `staleKeys` whenever it cannot keep the copy up to date in another way.
 */
export class Transfer {
  readonly slots: number[];
  /** Both movers learn from this alone which databases there are, and which slot a key has. */
  readonly keySpace: KeySpace;
  /** The databases in which keys may move. */
  readonly databases: number[];
  /** A key is taken off this list before it is read, so a write that the read missed always puts it back. */
  readonly staleKeys: KeysBySlot;
  /** Keys that have yet to go in pieces. */
  readonly bigKeys: KeysBySlot;
  /** Streams can change in ways that the source does not report. */
  readonly streams: KeysBySlot<{ state: string; bytes: number; big: boolean }>;
  readonly sample: Sample;
  /** It is false only while the mover has seen every key in the source's listed databases, and all of them move. */
  sourceHasOtherKeys = true;
  readonly #targets = new Array<Worker | undefined>(SLOT_COUNT).fill(undefined);
  readonly #versions = new Map<Worker, number>();
  readonly #plannedSlots: number;
  /** How many of the planned slots earlier passes have moved. */
  readonly #earlierSlots: number;

  private constructor(
    readonly workers: AttemptWorkers,
    readonly throttle: Throttle,
    readonly source: Worker,
    moves: SlotMove[],
    readonly budget: MemoryBudget,
    readonly names: CopiedNames,
  ) {
    const { job } = workers;
    this.slots = moves.flatMap(({ slots }) => slots);
    this.keySpace = new KeySpace(job.remap?.after ?? job.cluster.keyMapping, formerSlotOf(job.plan));
    this.databases = job.remap
      ? databasesRemapped(job.remap)
      : databasesWithSlots(this.keySpace.mapping, (slot) => this.slots.includes(slot));
    this.sample = new Sample(this.databases);
    const countOwn = (all: SlotMove[]) =>
      all.reduce((sum, move) => sum + (move.from === source.node ? move.slots.length : 0), 0);
    this.#plannedSlots = job.remap ? this.slots.length : countOwn(job.moves);
    this.#earlierSlots = countOwn(job.moves) - countOwn(job.remainingMoves());
    this.staleKeys = new KeysBySlot(budget);
    this.bigKeys = new KeysBySlot(budget);
    this.streams = new KeysBySlot(budget);
  }

  static async begin(
    workers: AttemptWorkers,
    throttle: Throttle,
    moves: SlotMove[],
    budget: MemoryBudget,
    space: SpoolSpace,
  ): Promise<Transfer> {
    const names = new CopiedNames(space, workers.signal);
    const transfer = new Transfer(workers, throttle, await workers.workerOf(moves[0]!.from), moves, budget, names);
    for (const { to, slots } of moves) {
      const worker = await workers.workerOf(to);
      for (const slot of slots) transfer.#targets[slot] = worker;
    }
    const ends = new Set([transfer.source, ...transfer.#targets.filter((target) => target !== undefined)]);
    await workers.all(
      Array.from(ends, async (end) => transfer.#versions.set(end, await readFormatVersion(end.connection))),
    );
    return transfer;
  }

  get node(): string {
    return this.source.node;
  }

  slotOf(key: DbKey): number {
    return this.keySpace.slotOf(key);
  }

  targetOf(slot: number): Worker {
    return this.#targets[slot]!;
  }

  /** The format version of the source or of a target. */
  versionOf(end: Worker): number {
    return this.#versions.get(end)!;
  }

  /** Shows what share of this pass's first copy is done. */
  showCopied(share: number): void {
    const slots = this.#earlierSlots + this.slots.length * Math.min(1, share || 0);
    this.workers.job.progress.show(this.node, { progress: (COPY_SHARE * slots) / this.#plannedSlots });
  }

  /** Lists a key for a new copy, if it moves. */
  markStale(key: DbKey): void {
    const slot = this.slotOf(key);
    if (this.#targets[slot]) this.staleKeys.set(slot, key, true);
  }

  /** Lists a name that was written in an unknown database. */
  noteWrite(name: Buffer): void {
    for (const db of this.databases) this.markStale({ db, name });
  }

  awaitsCopy(key: DbKey, slot = this.slotOf(key)): boolean {
    return this.staleKeys.has(slot, key) || this.bigKeys.has(slot, key);
  }

  /** Sorts keys by their database and their target, and drops those that do not move. */
  shipmentsOf(keys: readonly DbKey[]): Shipment[] {
    return [...namesByDatabase(keys)].flatMap(([db, all]) => {
      const { slotOf } = this.keySpace.mapperOf(db)!;
      const sorted = new Map<Worker, Buffer[]>();
      for (const name of all) {
        const target = this.#targets[slotOf(name)];
        if (!target || isReserved(name)) continue;
        if (!sorted.get(target)?.push(name)) sorted.set(target, [name]);
      }
      return Array.from(sorted, ([target, names]) => ({ target, db, names }));
    });
  }
}
