import { type History, messageOf, type NodeStats, type NodeView, SlotwiseError } from '@slotwise/protocol';
import { keyCount, ReplyError } from '../../redis/connection.ts';
import { replicasOf } from '../../redis/fingerprint.ts';
import type { Reading } from './probe.ts';

const FAILURES_TO_DOWN = 3;
const PASSES_TO_UP = 2;
const SAMPLES_KEPT = 600;
const SAMPLE_WIDTH = 5;
const SPANS_KEPT = 5;

/** A `stranger` is a replica, or another process than the map names. */
export type Met = 'node' | 'stranger' | 'nobody';

type Sample = History['nodes'][number]['samples'][number];

/** From one check to the next. Commands of ours that are counted a check late make one too high and the next too low. */
interface Span {
  commands: number;
  ms: number;
}

function perSecond(spans: Span[]): number {
  const total = (field: keyof Span) => spans.reduce((sum, span) => sum + span[field], 0);
  return total('commands') > 0 ? (1000 * total('commands')) / total('ms') : 0;
}

/**
 * What the checks of one node add up to. It goes down only when checks have failed both often and for long: time
 * alone would blame every node for a pause of the coordinator's own.
 */
export class NodeHealth {
  status: NodeView['status'] = 'unknown';
  /** When the status last changed, by `performance.now()`. */
  since = performance.now();
  error: string | undefined;
  stats: NodeStats | undefined;
  /** Since when the server that the map names has given no answer. One that answers with an error is alive, and may be serving. */
  silentSince: number | undefined;
  /** Whether the node's key count includes the map. */
  holdsMap = false;
  /** The last time that it came back as another process with under half of its keys. */
  loss: { at: number; before: number; after: number } | undefined;
  /** The checks' and samples' commands so far, which are left out of its traffic. */
  ownCommands = 0;

  #failures = 0;
  #passes = 0;
  #failingSince = 0;
  #counted: { runId?: string; commands: number; at: number } | undefined;
  readonly #samples = new Float64Array(SAMPLES_KEPT * SAMPLE_WIDTH);
  #sampled = 0;
  #spans: Span[] = [];

  constructor(private readonly downAfterMs: number) {}

  /** Whether the latest check passed. */
  get passing(): boolean {
    return this.#passes > 0;
  }

  pass(): void {
    this.#failures = 0;
    this.silentSince = undefined;
    if (++this.#passes >= PASSES_TO_UP || this.status === 'unknown') this.#become('up');
  }

  /** `met` is who replied at its address during this check, whatever went wrong after. No client uses a `stranger`. */
  fail(error: unknown, met: Met, now = performance.now()): void {
    this.#passes = 0;
    if (this.#failures++ === 0) this.#failingSince = now;
    const unanswered =
      error instanceof SlotwiseError && error.code === 'node-unreachable' && !(error instanceof ReplyError);
    const silent = met === 'stranger' || (met === 'nobody' && unanswered);
    this.silentSince = silent ? (this.silentSince ?? now) : undefined;
    const lasting = this.#failures >= FAILURES_TO_DOWN && now - this.#failingSince >= this.downAfterMs;
    if (lasting || this.status === 'down') this.#become('down', messageOf(error));
  }

  /** A check has gone unanswered for this many intervals. Until that is long enough to be down, the node is only slow. */
  overdue(node: string, asked: number, intervals: number, now = performance.now()): void {
    if (intervals < FAILURES_TO_DOWN || now - asked < this.downAfterMs) return;
    this.#passes = 0;
    this.silentSince ??= asked;
    this.#become('down', `Node ${node} does not answer.`);
  }

  #become(status: NodeView['status'], error?: string): void {
    if (status !== this.status) this.since = performance.now();
    this.status = status;
    this.error = error;
  }

  /**
   * `own` is `ownCommands` as the reading arrived. `workedAt` is when a migration or a sweep last ran commands, which
   * cannot be told from those of clients.
   */
  record({ info, latencyMs }: Reading, own: number, workedAt: number): void {
    const before = this.#counted;
    const now = { runId: info.run_id, commands: Number(info.total_commands_processed) - own, at: performance.now() };
    this.#counted = now;
    const commands = before && before.runId === now.runId ? now.commands - before.commands : 0;
    const ms = now.at - (before?.at ?? now.at);
    if (before && before.at > workedAt) this.#spans = [...this.#spans, { commands, ms }].slice(-SPANS_KEPT);
    const keysBefore = this.stats?.keys ?? 0;
    const stats = (this.stats = {
      keys: Math.max(0, keyCount(info) - Number(this.holdsMap)),
      usedMemory: Number(info.used_memory),
      maxMemory: Number(info.maxmemory),
      opsPerSecond: Math.round(perSecond([{ commands, ms }])),
      latencyMs: Math.round(latencyMs * 100) / 100,
      replicas: replicasOf(info).length,
      version: info.valkey_version ?? info.redis_version!,
    });
    if (before?.runId !== now.runId && stats.keys < keysBefore / 2) {
      this.loss = { at: Date.now(), before: keysBefore, after: stats.keys };
    }
    this.#samples.set(
      [Date.now(), stats.keys, stats.usedMemory, stats.opsPerSecond, stats.latencyMs],
      (this.#sampled++ % SAMPLES_KEPT) * SAMPLE_WIDTH,
    );
  }

  /** The latest samples, oldest first. */
  history(limit: number): Sample[] {
    const length = Math.min(this.#sampled, SAMPLES_KEPT, limit);
    return Array.from({ length }, (_, index) => {
      const start = ((this.#sampled - length + index) % SAMPLES_KEPT) * SAMPLE_WIDTH;
      const [at = 0, keys = 0, usedMemory = 0, opsPerSecond = 0, latencyMs = 0] = this.#samples.subarray(start);
      return { at, keys, usedMemory, opsPerSecond, latencyMs };
    });
  }

  /** Clients' commands a second, over the last few checks that saw no work of ours. */
  get traffic(): number {
    return this.status === 'down' ? 0 : perSecond(this.#spans);
  }
}
