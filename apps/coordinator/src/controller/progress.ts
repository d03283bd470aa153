import type { SlotMove } from '@slotwise/placement';
import { type Migration, type MigrationReport, type Phase, PHASES, type Plan } from '@slotwise/protocol';
import type { Durations } from '../decide/duration.ts';
import { COPY_SHARE } from '../model/migration-states.ts';
import type { StoredMigration } from '../model/records.ts';
import type { Runtime } from '../model/runtime.ts';
import { TimeLeft } from './time-left.ts';

type SourceProgress = Migration['sources'][number];

/** What a mover has done since it last told. */
type Work = Partial<MigrationReport['verified'] & { bytes: number; keysDeleted: number }>;

/** Keeps a migration's live figures, which each of its commits stores. */
export class Progress {
  /** Each source's part of the work, by the bytes that the plan expects of it. */
  readonly #weights = new Map<string, number>();
  readonly #sources = new Map<string, SourceProgress>();
  readonly #view: Migration;
  readonly #figures: Pick<MigrationReport, 'actual' | 'verified' | 'freezes' | 'longestFreezeMs' | 'heldBack'>;
  readonly #waits: string[] = [];
  /** The prediction starts again whenever `conditions`, the migration's state and rate limit, change. */
  #prediction: { conditions: string; timeLeft: TimeLeft } | undefined;

  constructor(
    { view, report }: StoredMigration,
    private readonly plan: Plan,
    private readonly planned: Durations,
    moves: SlotMove[],
    private readonly runtime: Runtime,
    readonly announce: () => void,
  ) {
    const { actual, verified, freezes, longestFreezeMs, heldBack } = report;
    this.#view = view;
    this.#figures = { actual: { ...actual }, verified: { ...verified }, freezes, longestFreezeMs, heldBack };
    const weigh = (node: string, weight: number) => this.#weights.set(node, (this.#weights.get(node) ?? 0) + weight);
    for (const { from, slots } of moves) weigh(from, slots.length);
    for (const { from, bytes } of plan.moves) weigh(from, bytes);
    for (const source of view.sources) this.#sources.set(source.node, source);
    for (const node of this.#weights.keys()) {
      if (!this.#sources.has(node))
        this.#sources.set(node, { node, phase: 'check', progress: 0, keysCopied: 0, bytesCopied: 0 });
    }
    view.sources = [...this.#sources.values()];
    view.waitingFor = undefined;
  }

  withFigures(report: MigrationReport): MigrationReport {
    const { actual, verified, ...rest } = this.#figures;
    return { ...report, ...rest, actual: { ...actual }, verified: { ...verified } };
  }

  source(node: string): Readonly<SourceProgress> {
    return this.#sources.get(node)!;
  }

  show(node: string, facts: Partial<Pick<SourceProgress, 'progress' | 'mover' | 'moverReason'>>): void {
    Object.assign(this.source(node), facts);
  }

  /** Moves the given sources into a phase. */
  enter(phase: Phase, nodes: Iterable<string>): void {
    for (const node of nodes) Object.assign(this.source(node), { phase }, phase === 'done' && { progress: 1 });
    const earliest = PHASES.find((candidate) => this.#view.sources.some((source) => source.phase === candidate));
    this.#view.phase = earliest ?? phase;
    this.announce();
  }

  count(node: string, { keysRead = 0, keysStored = 0, valuesCompared = 0, keysDeleted = 0, bytes = 0 }: Work): void {
    const { verified, actual } = this.#figures;
    verified.keysRead += keysRead;
    verified.keysStored += keysStored;
    verified.valuesCompared += valuesCompared;
    actual.keys += keysDeleted;
    for (const tally of [this.#view, this.#sources.get(node)!]) {
      tally.keysCopied += keysStored;
      tally.bytesCopied += bytes;
    }
  }

  countFreeze(ms: number): void {
    this.#figures.freezes++;
    this.#figures.longestFreezeMs = Math.max(this.#figures.longestFreezeMs, Math.round(10 * ms) / 10);
  }

  /** Shows a reason for as long as `wait` lasts, on the migration and on the source that it concerns. */
  async waiting<T>(reason: string, wait: Promise<T>, node?: string): Promise<T> {
    const source = node === undefined ? undefined : this.#sources.get(node);
    this.#waits.push(reason);
    this.#view.waitingFor = reason;
    if (source) source.waitingFor = reason;
    try {
      return await wait;
    } finally {
      this.#waits.splice(this.#waits.indexOf(reason), 1);
      this.#view.waitingFor = this.#waits.at(-1);
      if (source) source.waitingFor = undefined;
    }
  }

  /** Works out the rate and the time left, and announces them. */
  tick(): void {
    const view = this.#view;
    view.progress = this.#average((progress) => progress);
    const copied = this.#average((progress) => (progress >= COPY_SHARE - 1e-9 ? 1 : progress / COPY_SHARE));
    if (view.maxBytesPerSecond || view.state === 'paused') this.#figures.heldBack = true;

    const conditions = `${view.state} ${view.maxBytesPerSecond}`;
    if (this.#prediction?.conditions !== conditions) {
      this.#prediction = { conditions, timeLeft: new TimeLeft(this.planned, view.maxBytesPerSecond ?? undefined) };
    }
    const { timeLeft } = this.#prediction;
    const deleted = Math.min(1, this.#figures.actual.keys / (this.plan.keysMoved || 1));
    const left = timeLeft.after({ at: this.runtime.elapsed(), bytes: view.bytesCopied, copied, deleted });
    view.bytesPerSecond = timeLeft.bytesPerSecond;
    view.etaSeconds = view.state === 'running' && left ? Math.ceil(left) : undefined;
    this.announce();
  }

  #average(figureOf: (progress: number) => number): number {
    let [sum, weights] = [0, 0];
    for (const [node, weight] of this.#weights) {
      sum += weight * figureOf(this.source(node).progress);
      weights += weight;
    }
    return weights === 0 ? 0 : sum / weights;
  }
}
