import { EventEmitter, once, setMaxListeners } from 'node:events';
import { diffTables, type SlotMove } from '@slotwise/placement';
import { hasEnded, type Migration, type MigrationState, tableOf } from '@slotwise/protocol';
import { plannedDurations } from '../decide/duration.ts';
import type { SlotTransfer } from '../decide/freezes.ts';
import { joinNodes } from '../decide/start-migration.ts';
import { type Change, madeBy } from '../model/change.ts';
import { assertTransition } from '../model/migration-states.ts';
import type { Published } from '../model/published.ts';
import type { Cluster, PlacedNode, StoredMigration, StoredPlan } from '../model/records.ts';
import type { Admission } from './admission.ts';
import type { ClusterController } from './cluster-controller.ts';
import { handOver, type HandOverSteps } from './hand-over.ts';
import { Progress } from './progress.ts';

/** A change to a migration, to its cluster or to both, which are stored together. */
export interface JobChange extends Partial<Omit<Change, 'migration'>> {
  view?: Partial<Migration>;
  record?: Partial<StoredMigration>;
}

/** A migration under way: its stored record, and the operator's controls over it. */
export class Job {
  readonly moves: SlotMove[];
  readonly progress: Progress;
  /** The most slots that one source copies in a pass. It falls when a pass outgrows its memory budget. */
  slotsPerPass = Infinity;
  readonly #stop = new AbortController();
  readonly #controls = new EventEmitter().setMaxListeners(0);

  constructor(
    readonly controller: ClusterController,
    private readonly admission: Admission,
    readonly plan: StoredPlan,
    readonly record: StoredMigration,
    /** Fires when the coordinator shuts down, after which the next one carries on. */
    readonly shutdown: AbortSignal,
    announce: () => void,
  ) {
    this.moves = diffTables(tableOf(plan.from), tableOf(plan.to));
    const planned = plannedDurations(plan.view, controller.record);
    this.progress = new Progress(record, plan.view, planned, this.moves, controller.ports.runtime, announce);
    setMaxListeners(0, this.#stop.signal);
    if (record.stopping) this.interrupt();
  }

  get view() {
    return this.record.view;
  }

  get name(): string {
    return this.view.cluster;
  }

  get published(): Published {
    return this.controller.published;
  }

  get cluster(): Cluster {
    return this.controller.record;
  }

  get log() {
    return this.controller.ports.log;
  }

  /** Fires when no more slots are to move. */
  get stopped(): AbortSignal {
    return this.#stop.signal;
  }

  /** The planned moves whose slots have not reached their target. */
  remainingMoves(): SlotMove[] {
    const { table } = this.published;
    return this.moves
      .map((move) => ({ ...move, slots: move.slots.filter((slot) => table[slot] !== move.to) }))
      .filter(({ slots }) => slots.length > 0);
  }

  /** Commits a change that is worked out at its turn. `through` is for a change that ends a freeze. */
  commit(
    change: (cluster: Cluster) => JobChange | undefined,
    through: ClusterController['commit'] = (...args) => this.controller.commit(...args),
  ): Promise<boolean> {
    let made: JobChange | undefined;
    const transition = (cluster: Cluster): Change | undefined => {
      made = change(cluster);
      if (!made) return undefined;
      const { view, record, ...rest } = made;
      assertTransition(this.view, view?.state ?? this.view.state);
      return { cluster, ...rest, migration: { ...this.record, ...record, view: { ...this.view, ...view } } };
    };
    return through(transition, () => {
      Object.assign(this.view, made!.view);
      Object.assign(this.record, made!.record);
      // Whoever hears that it has ended may start the next one at once.
      if (hasEnded(this.view) && this.controller.migration === this.view) this.controller.migration = undefined;
      this.#controls.emit('change');
    }).finally(() => this.progress.announce());
  }

  async update(view: Partial<Migration>, record?: Partial<StoredMigration>): Promise<void> {
    await this.commit(() => ({ view, record }));
  }

  /** Adds the plan's new nodes to the cluster with no slots, once `inspect` has found them fit. */
  async admitNodes(inspect: (nodes: PlacedNode[]) => Promise<{ runId: string }[]>): Promise<void> {
    const known = new Set([...this.cluster.nodes, ...this.plan.from.nodes].map(({ id }) => id));
    const joining = this.plan.to.nodes.filter(({ id }) => !known.has(id));
    if (joining.length === 0) return;
    const inspections = await inspect(joining);
    const newcomers = joining.map((node, index) => ({ ...node, slots: '', runId: inspections[index]!.runId }));
    // A subscriber that cannot hear the coordinator learns of the new nodes from a source.
    const sources = [...new Set(this.moves.map(({ from }) => from))];
    await this.admission.admit(this.cluster, newcomers, (nodes) =>
      this.controller.commit(madeBy(this.view, joinNodes(nodes))),
    );
    await this.controller.reconcile([...joining.map(({ id }) => id), ...sources]);
  }

  /** Freezes slots, drains them and gives them to their targets. See `handOver`. */
  handOver(transfer: SlotTransfer, steps: HandOverSteps): Promise<number[] | undefined> {
    return handOver(this, transfer, steps);
  }

  async stop(outcome: Extract<MigrationState, 'aborted' | 'failed'>, reason: string): Promise<void> {
    const isOver = () => this.record.stopping !== undefined || hasEnded(this.view);
    await this.commit(() => (isOver() ? undefined : { view: { reason }, record: { stopping: outcome } }));
    this.interrupt();
  }

  interrupt(): void {
    this.#stop.abort(new Error('The migration was stopped.'));
  }

  /** Waits for at most `ms`. It ends early when the migration's record changes, or another call's time is up. */
  async sleep(ms: number, signal = this.stopped): Promise<void> {
    const wake = () => this.#controls.emit('change');
    const cancel = this.controller.ports.runtime.setTimer(Math.min(ms, 2 ** 31 - 1), wake);
    await once(this.#controls, 'change', { signal }).finally(cancel);
  }

  /** Returns once the migration may work, and throws once it is to stop. */
  async proceed(signal = this.stopped): Promise<void> {
    const { runtime } = this.controller.ports;
    for (;;) {
      signal.throwIfAborted();
      const { state, window, startedAt } = this.view;
      const now = runtime.now();
      const opensIn = window ? Date.parse(window.from) - now : 0;
      // An operator may have changed the controls before this change gets its turn.
      const change = (view: Partial<Migration>) =>
        this.commit(() => (this.view.state === state && this.view.window === window ? { view } : undefined));
      if (state === 'running' && window?.until && Date.parse(window.until) <= now) {
        await change({ state: 'paused', window: undefined, reason: `Its time window closed at ${window.until}.` });
      } else if (state === 'running') {
        return;
      } else if (state === 'paused') {
        await this.sleep(Infinity, signal);
      } else if (opensIn > 0) {
        await this.progress.waiting(`its time window, which opens at ${window!.from}`, this.sleep(opensIn, signal));
      } else {
        await change({ state: 'running', startedAt: startedAt ?? new Date(now).toISOString() });
      }
    }
  }
}
