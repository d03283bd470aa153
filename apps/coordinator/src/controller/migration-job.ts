import { EventEmitter, once, setMaxListeners } from 'node:events';
import { diffTables, type SlotMove } from '@slotwise/placement';
import { hasEnded, type Migration, type MigrationState, tableOf } from '@slotwise/protocol';
import { plannedDurations } from '../decide/duration.ts';
import type { SlotTransfer } from '../decide/freezes.ts';
import { endTrial, soleOwner } from '../decide/routing.ts';
import { formerMoves } from '../decide/remap.ts';
import { joinNodes } from '../decide/start-migration.ts';
import { afterMigrationEvent, type MigrationChange, type MigrationEvent } from '../decide/task-events.ts';
import { type Change, madeBy } from '../model/change.ts';
import { nodeOf } from '../model/cluster.ts';
import { placedNodeOf } from '../model/layout.ts';
import { assertTransition } from '../model/migration-states.ts';
import type { Published } from '../model/published.ts';
import type { Cluster, PlacedNode, Remap, StoredMigration, StoredPlan } from '../model/records.ts';
import { confirmPrimary } from '../model/sentinels.ts';
import type { Admission } from './admission.ts';
import { changeMapping, type RemapSteps } from './change-mapping.ts';
import type { ClusterController } from './cluster-controller.ts';
import { handOver, type HandOverSteps } from './hand-over.ts';
import { Progress } from './progress.ts';
import type { MigrationPort } from './task-ports.ts';

/** A migration under way: its stored record, and the operator's controls over it. */
export class Job implements MigrationPort {
  readonly moves: SlotMove[];
  readonly progress: Progress;
  readonly lessons = { slotsPerPass: Infinity, failedStreams: new Set<string>() };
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
    this.moves = plan.view.keyMapping ? formerMoves(plan.view) : diffTables(tableOf(plan.from), tableOf(plan.to));
    const planned = plannedDurations(plan.view, controller.record);
    this.progress = new Progress(record, plan.view, planned, this.moves, controller.ports.runtime, announce);
    setMaxListeners(0, this.#stop.signal);
    if (record.stopping) this.interrupt();
  }

  get view() {
    return this.record.view;
  }

  get handovers() {
    return this.record.handovers;
  }

  get isChecked(): boolean {
    return this.record.checked === true;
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

  get stopped(): AbortSignal {
    return this.#stop.signal;
  }

  get remap(): Remap | undefined {
    return this.view.keyMapping?.version === undefined ? this.plan.view.keyMapping : undefined;
  }

  remainingMoves(): SlotMove[] {
    if (this.view.keyMapping) return this.remap ? this.moves : [];
    const { table } = this.published;
    return this.moves
      .map((move) => ({ ...move, slots: move.slots.filter((slot) => table[slot] !== move.to) }))
      .filter(({ slots }) => slots.length > 0);
  }

  /**
   * Commits a change that is worked out at its turn, from a record whose report has the latest figures. Nothing else changes
   * the record. `through` is for a change that ends a freeze.
   */
  commit(
    change: (cluster: Cluster, record: StoredMigration) => MigrationChange | undefined,
    through: ClusterController['commit'] = (...args) => this.controller.commit(...args),
  ): Promise<boolean> {
    let stored: StoredMigration;
    let viewChange: MigrationChange['view'];
    const transition = (cluster: Cluster): Change | undefined => {
      const latest = { ...this.record, report: this.progress.withFigures(this.record.report) };
      const made = change(cluster, latest);
      if (!made) return undefined;
      const { view, record, report, ...rest } = made;
      assertTransition(this.view, view?.state ?? this.view.state);
      viewChange = view;
      stored = { ...latest, ...record, report: { ...latest.report, ...report }, view: { ...this.view, ...view } };
      return { cluster, ...rest, migration: view || record || report ? stored : undefined };
    };
    return through(transition, () => {
      // The view's live figures may have moved on while the commit was being stored.
      Object.assign(this.record, stored, { view: Object.assign(this.view, viewChange) });
      // Whoever hears that it has ended may start the next one at once.
      if (hasEnded(this.view) && this.controller.migration === this.view) this.controller.migration = undefined;
      this.#controls.emit('change');
    }).finally(() => this.progress.announce());
  }

  report(event: MigrationEvent): Promise<boolean> {
    return this.commit((cluster, record) =>
      afterMigrationEvent(cluster, this.plan, record, () => this.remainingMoves(), event),
    );
  }

  readonly createWorker = (node: string) => this.controller.createWorker(node);
  readonly reconcile = (nodes: readonly string[]) => this.controller.reconcile(nodes);
  readonly seal = (nodes: readonly string[]) => this.controller.seal(nodes);
  readonly onMap = (listener: (cluster: Cluster) => void) => this.controller.onMap(listener);
  readonly checkPlan = () => this.controller.ports.tasks.checkPlan(this.controller, this.plan);

  confirmPrimary(id: string): Promise<void> {
    const node = nodeOf(this.cluster, id);
    return confirmPrimary(this.controller.ports.servers, placedNodeOf(node), node.primary.runId);
  }

  livingReplicasOf(node: string) {
    return (nodeOf(this.cluster, node).replicas ?? []).filter((replica) => {
      const { liveness, state } = this.controller.replicaLoopOf(node, replica);
      return liveness.isLive && state.seen?.priority !== 0;
    });
  }

  async admitNodes(inspect: (nodes: PlacedNode[]) => Promise<{ runId: string }[]>): Promise<void> {
    const { trial, nodes } = this.cluster;
    if (trial && this.remainingMoves().length > 0)
      await this.controller.fence((soleOwner(nodes) ?? nodes[0]!).id, endTrial);
    const known = new Set([...this.cluster.nodes, ...this.plan.from.nodes].map(({ id }) => id));
    const joining = this.plan.to.nodes.filter(({ id }) => !known.has(id));
    if (joining.length === 0) return;
    const inspections = await inspect(joining);
    const newcomers = joining.map((node, index) => ({ ...node, slots: '', runId: inspections[index]!.runId }));
    // A subscriber that cannot hear the coordinator learns of the new nodes from a source.
    const sources = [...new Set(this.moves.map(({ from }) => from))];
    await this.admission.admit(this.cluster, newcomers, (admitted) =>
      this.controller.commit(madeBy(this.view, joinNodes(admitted))),
    );
    await this.controller.reconcile([...joining.map(({ id }) => id), ...sources]);
  }

  handOver(transfer: SlotTransfer, steps: HandOverSteps): Promise<number[] | undefined> {
    return handOver(this, transfer, steps);
  }

  changeMapping(steps: RemapSteps): Promise<boolean> {
    return changeMapping(this, steps);
  }

  async stop(outcome: Extract<MigrationState, 'aborted' | 'failed'>, reason: string): Promise<void> {
    const isOver = () => this.record.stopping !== undefined || hasEnded(this.view);
    await this.commit(() => (isOver() ? undefined : { view: { reason }, record: { stopping: outcome } }));
    this.interrupt();
  }

  interrupt(): void {
    this.#stop.abort(new Error('The migration was stopped.'));
  }

  async sleep(ms: number, signal = this.stopped): Promise<void> {
    const wake = () => this.#controls.emit('change');
    const cancel = this.controller.ports.runtime.setTimer(Math.min(ms, 2 ** 31 - 1), wake);
    await once(this.#controls, 'change', { signal }).finally(cancel);
  }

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
