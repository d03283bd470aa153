import type { SlotMove } from '@slotwise/placement';
import { type Migration, type Phase, PHASES } from '@slotwise/protocol';

export type SourceProgress = Migration['sources'][number];

/** How much of the last tick's rate enters the rate shown. */
const SMOOTHING = 0.3;

/** Keeps a migration's live figures, which are stored only now and then. */
export class Progress {
  readonly #slots = new Map<string, number>();
  readonly #sources = new Map<string, SourceProgress>();
  readonly #waits: string[] = [];
  #last: { at: number; bytes: number; progress: number };
  #progressPerSecond = 0;

  constructor(
    private readonly view: Migration,
    moves: SlotMove[],
    readonly announce: () => void,
  ) {
    for (const { from, slots } of moves) this.#slots.set(from, (this.#slots.get(from) ?? 0) + slots.length);
    for (const source of view.sources) this.#sources.set(source.node, source);
    for (const node of this.#slots.keys()) {
      if (!this.#sources.has(node))
        this.#sources.set(node, { node, phase: 'check', progress: 0, keysCopied: 0, bytesCopied: 0 });
    }
    view.sources = [...this.#sources.values()];
    view.waitingFor = undefined;
    this.#last = { at: performance.now(), bytes: view.bytesCopied, progress: view.progress };
  }

  source(node: string): SourceProgress {
    return this.#sources.get(node)!;
  }

  /** Moves the given sources into a phase. */
  enter(phase: Phase, nodes: Iterable<string>): void {
    for (const node of nodes) Object.assign(this.source(node), { phase }, phase === 'done' && { progress: 1 });
    const earliest = PHASES.find((candidate) => this.view.sources.some((source) => source.phase === candidate));
    this.view.phase = earliest ?? phase;
    this.announce();
  }

  copied(node: string, keys: number, bytes: number): void {
    for (const tally of [this.view, this.source(node)]) {
      tally.keysCopied += keys;
      tally.bytesCopied += bytes;
    }
  }

  /** Shows a reason for as long as `wait` lasts, on the migration and on the source that it concerns. */
  async waiting<T>(reason: string, wait: Promise<T>, node?: string): Promise<T> {
    const source = node === undefined ? undefined : this.source(node);
    this.#waits.push(reason);
    this.view.waitingFor = reason;
    if (source) source.waitingFor = reason;
    try {
      return await wait;
    } finally {
      this.#waits.splice(this.#waits.indexOf(reason), 1);
      this.view.waitingFor = this.#waits.at(-1);
      if (source) source.waitingFor = undefined;
    }
  }

  /** Works out the rate and the time left, and announces them. */
  tick(): void {
    const { view } = this;
    const done = view.sources.reduce((sum, { node, progress }) => sum + progress * this.#slots.get(node)!, 0);
    view.progress = view.slotsTotal === 0 ? 0 : done / view.slotsTotal;
    const now = { at: performance.now(), bytes: view.bytesCopied, progress: view.progress };
    const smoothed = (rate: number, gain: number) =>
      rate + SMOOTHING * ((Math.max(0, gain) * 1000) / (now.at - this.#last.at) - rate);
    view.bytesPerSecond = Math.floor(smoothed(view.bytesPerSecond, now.bytes - this.#last.bytes));
    this.#progressPerSecond = smoothed(this.#progressPerSecond, now.progress - this.#last.progress);
    const moving = view.state === 'running' && this.#progressPerSecond > 1e-7;
    view.etaSeconds = moving ? Math.ceil((1 - view.progress) / this.#progressPerSecond) : undefined;
    this.#last = now;
    this.announce();
  }
}
