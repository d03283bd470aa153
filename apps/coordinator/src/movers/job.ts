import { EventEmitter, once, setMaxListeners } from 'node:events';
import { diffTables, type SlotMove } from '@slotwise/placement';
import { type Migration, type MigrationState, tableOf } from '@slotwise/protocol';
import type { Core } from '../publish/core.ts';
import type { SynchronousWrites } from '../store/synchronous-writes.ts';
import type { Cluster, StoredMigration, StoredPlan } from '../model/records.ts';
import { Progress } from './progress.ts';
import { assertTransition } from './transitions.ts';

type Change = (cluster: Cluster) => Cluster;

/** A migration under way: its stored record, and the operator's controls over it. */
export class Job {
  readonly moves: SlotMove[];
  readonly progress: Progress;
  /** The most slots that one source copies in a pass. It falls when a pass outgrows its allowance of memory. */
  slotsPerPass = Infinity;
  readonly #stop = new AbortController();
  readonly #controls = new EventEmitter().setMaxListeners(0);

  constructor(
    readonly core: Core,
    private readonly store: SynchronousWrites,
    readonly plan: StoredPlan,
    readonly record: StoredMigration,
    /** Fires when the coordinator shuts down, after which the next one carries on. */
    readonly shutdown: AbortSignal,
    announce: () => void,
  ) {
    this.moves = diffTables(tableOf(plan.from), tableOf(plan.to));
    this.progress = new Progress(record.view, this.moves, announce);
    setMaxListeners(0, this.#stop.signal);
    if (record.stopping) this.interrupt();
  }

  get view() {
    return this.record.view;
  }

  get name(): string {
    return this.view.cluster;
  }

  get cluster(): Cluster {
    return this.core.publisher.cluster(this.name);
  }

  /** Fires when no more slots are to move. */
  get stopped(): AbortSignal {
    return this.#stop.signal;
  }

  /** The planned moves whose slots have not reached their target. */
  remainingMoves(): SlotMove[] {
    const { table } = this.core.publisher.current(this.name);
    return this.moves
      .map((move) => ({ ...move, slots: move.slots.filter((slot) => table[slot] !== move.to) }))
      .filter(({ slots }) => slots.length > 0);
  }

  /** Applies a change only if it can be stored, then wakes whatever waits on the controls. */
  update(view: Partial<Migration>, record: Partial<StoredMigration> = {}): void {
    if (view.state) assertTransition(this.view, view.state);
    this.#change(view, record, (save) => save());
    this.#controls.emit('change');
    this.progress.announce();
  }

  /** Publishes a map and changes this record in one transaction. */
  publish(reason: string, change: Change, view: Partial<Migration>, record: Partial<StoredMigration>): Cluster {
    return this.#change(view, record, (save) => this.core.publisher.publish(this.name, reason, change, save));
  }

  /** As `publish`, for a change that the map does not show. */
  amend(change: Change, record: Partial<StoredMigration>): void {
    this.#change({}, record, (save) => this.core.publisher.amend(this.name, change, save));
  }

  #change<T>(view: Partial<Migration>, record: Partial<StoredMigration>, commit: (save: () => void) => T): T {
    const result = commit(() =>
      this.store.saveMigration({ ...this.record, ...record, view: { ...this.view, ...view } }),
    );
    Object.assign(this.view, view);
    Object.assign(this.record, record);
    return result;
  }

  stop(outcome: Extract<MigrationState, 'aborted' | 'failed'>, reason: string): void {
    if (!this.record.stopping) this.update({ reason }, { stopping: outcome });
    this.interrupt();
  }

  interrupt(): void {
    this.#stop.abort(new Error('The migration was stopped.'));
  }

  /** Waits for at most that long: a change of the controls, or another sleeper's waking, ends it early. */
  async sleep(ms: number, signal = this.stopped): Promise<void> {
    const timer = setTimeout(() => this.#controls.emit('change'), Math.min(ms, 2 ** 31 - 1));
    await once(this.#controls, 'change', { signal }).finally(() => clearTimeout(timer));
  }

  /** Returns once the migration may work, and throws once it is to stop. */
  async proceed(signal = this.stopped): Promise<void> {
    for (;;) {
      signal.throwIfAborted();
      const { state, window, startedAt } = this.view;
      const opensIn = window ? Date.parse(window.from) - Date.now() : 0;
      if (state === 'running' && window?.until && Date.parse(window.until) <= Date.now()) {
        this.update({ state: 'paused', window: undefined, reason: `Its time window closed at ${window.until}.` });
      } else if (state === 'running') {
        return;
      } else if (state === 'paused') {
        await this.sleep(Infinity, signal);
      } else if (opensIn > 0) {
        await this.progress.waiting(`its time window, which opens at ${window!.from}`, this.sleep(opensIn, signal));
      } else {
        this.update({ state: 'running', startedAt: startedAt ?? new Date().toISOString() });
      }
    }
  }
}
