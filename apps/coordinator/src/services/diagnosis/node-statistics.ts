import type { History, NodeStats } from '@slotwise/protocol';
import type { Observation, Vitals } from '../../model/servers.ts';
import { replicasOf } from '../../redis/fingerprint.ts';

/** How many commands a check adds to a node's count. */
const COMMANDS = { vitals: 1, observation: 6, script: 1, database: 3 };
const SAMPLES_KEPT = 600;
const SAMPLE_WIDTH = 5;
const SPANS_KEPT = 5;

type Sample = History['nodes'][number]['samples'][number];

/** How many commands a process had run at a check, less our own. */
interface Count {
  runId?: string;
  commands: number;
  at: number;
}

/** The clients' commands and the time between two checks. */
interface Span {
  commands: number;
  ms: number;
}

function perSecond(spans: Span[]): number {
  const total = (field: keyof Span) => spans.reduce((sum, span) => sum + span[field], 0);
  return total('commands') > 0 ? (1000 * total('commands')) / total('ms') : 0;
}

/** One node's latest statistics, their history, and its clients' traffic. */
export class NodeStatistics {
  stats: NodeStats | undefined;
  refusesWrites: Vitals['refusesWrites'];
  /** How many bytes each connected replica has yet to acknowledge. */
  replicaLags: { host?: string; port: number; bytes: number }[] = [];

  /** How many commands the coordinator has sent it for checks and key samples. They do not count as traffic. */
  #ownCommands = 0;
  /** Whether its keys are being sampled, or have been since the last check. */
  #keySample: 'running' | 'ended' | undefined;
  /** How many of the node's keys are our own. */
  #ownKeys = 0;
  #counted: Count | undefined;
  readonly #samples = new Float64Array(SAMPLES_KEPT * SAMPLE_WIDTH);
  #sampled = 0;
  #spans: Span[] = [];

  /**
   * Runs a sample of the node's keys, which reports the commands that it runs. A check meanwhile cannot tell how many of
   * them its INFO includes, so the span goes on until a check that began after the sample.
   */
  async whileSampling<T>(sample: (countCommands: (commands: number) => void) => Promise<T>): Promise<T> {
    this.#keySample = 'running';
    try {
      return await sample((commands) => (this.#ownCommands += commands));
    } finally {
      this.#keySample = 'ended';
    }
  }

  /**
   * `workedAt` is when a migration or a sweep last ran commands, which cannot be told from those of clients. A check
   * within `leastGapMs` of the last one adds no sample, since so short a span would show only noise.
   */
  record(vitals: Vitals | Observation, workedAt: number, leastGapMs: number): void {
    const { info, latencyMs } = vitals;
    const own = this.#ownCommands;
    this.#ownCommands += 'users' in vitals ? COMMANDS.observation : COMMANDS.vitals;
    if ('users' in vitals) this.#ownKeys = vitals.ownKeys;
    if ('databases' in vitals && vitals.databases)
      this.#ownCommands += COMMANDS.script + COMMANDS.database * (vitals.databases.length - 1);
    this.refusesWrites = vitals.refusesWrites;
    const replicas = replicasOf(info);
    this.replicaLags = replicas.map(({ ip, port, offset }) => ({
      host: ip,
      port: Number(port),
      bytes: Number(info.master_repl_offset) - Number(offset),
    }));
    const now = { runId: info.run_id, commands: Number(info.total_commands_processed) - own, at: performance.now() };
    const metKeySample = this.#keySample !== undefined;
    if (this.#keySample === 'ended') this.#keySample = undefined;
    if (this.#counted?.runId === now.runId && now.at - this.#counted!.at < leastGapMs) return;
    const opsPerSecond = metKeySample ? (this.stats?.opsPerSecond ?? 0) : this.#endSpan(now, workedAt);
    const stats = (this.stats = {
      keys: Math.max(0, vitals.keys - this.#ownKeys),
      usedMemory: Number(info.used_memory),
      maxMemory: Number(info.maxmemory),
      opsPerSecond,
      latencyMs: Math.round(latencyMs * 100) / 100,
      replicas: replicas.length,
      version: info.valkey_version ?? info.redis_version!,
    });
    this.#samples.set(
      [Date.now(), stats.keys, stats.usedMemory, stats.opsPerSecond, stats.latencyMs],
      (this.#sampled++ % SAMPLES_KEPT) * SAMPLE_WIDTH,
    );
  }

  /** Gives the commands a second in the span that ends at this count. */
  #endSpan(now: Count, workedAt: number): number {
    const before = this.#counted;
    this.#counted = now;
    if (!before) return 0;
    const span = { commands: before.runId === now.runId ? now.commands - before.commands : 0, ms: now.at - before.at };
    if (before.at > workedAt) this.#spans = [...this.#spans, span].slice(-SPANS_KEPT);
    return Math.round(perSecond([span]));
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
    return perSecond(this.#spans);
  }
}
