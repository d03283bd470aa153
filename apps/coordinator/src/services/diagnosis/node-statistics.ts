import type { History, NodeStats } from '@slotwise/protocol';
import type { Observation, Vitals } from '../../model/servers.ts';
import { replicasOf } from '../../redis/fingerprint.ts';

/** How many commands a check adds to a node's count. */
const COMMANDS = { vitals: 1, observation: 4 };
const SAMPLES_KEPT = 600;
const SAMPLE_WIDTH = 5;
const SPANS_KEPT = 5;

type Sample = History['nodes'][number]['samples'][number];

/**
 * The commands and the time between two checks. Several spans are added up, because our own commands can be counted one
 * check late.
 */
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
  /** How many bytes each connected replica has yet to acknowledge. */
  replicaLags: { host?: string; port: number; bytes: number }[] = [];
  /** How many commands the coordinator has sent it for checks and samples. They do not count as traffic. */
  ownCommands = 0;

  /** Whether the node's key count includes the map. */
  #holdsMap = false;
  #counted: { runId?: string; commands: number; at: number } | undefined;
  readonly #samples = new Float64Array(SAMPLES_KEPT * SAMPLE_WIDTH);
  #sampled = 0;
  #spans: Span[] = [];

  /**
   * `workedAt` is when a migration or a sweep last ran commands, which cannot be told from those of clients. A check
   * within `leastGapMs` of the last one adds no sample, since so short a span would show only noise.
   */
  record(vitals: Vitals | Observation, workedAt: number, leastGapMs: number): void {
    const { info, latencyMs } = vitals;
    const own = this.ownCommands;
    this.ownCommands += 'users' in vitals ? COMMANDS.observation : COMMANDS.vitals;
    if ('users' in vitals) this.#holdsMap = vitals.head !== undefined;
    const replicas = replicasOf(info);
    this.replicaLags = replicas.map(({ ip, port, offset }) => ({
      host: ip,
      port: Number(port),
      bytes: Number(info.master_repl_offset) - Number(offset),
    }));
    const before = this.#counted;
    const now = { runId: info.run_id, commands: Number(info.total_commands_processed) - own, at: performance.now() };
    if (before?.runId === now.runId && now.at - before!.at < leastGapMs) return;
    this.#counted = now;
    const commands = before && before.runId === now.runId ? now.commands - before.commands : 0;
    const ms = now.at - (before?.at ?? now.at);
    if (before && before.at > workedAt) this.#spans = [...this.#spans, { commands, ms }].slice(-SPANS_KEPT);
    const stats = (this.stats = {
      keys: Math.max(0, vitals.keys - Number(this.#holdsMap)),
      usedMemory: Number(info.used_memory),
      maxMemory: Number(info.maxmemory),
      opsPerSecond: Math.round(perSecond([{ commands, ms }])),
      latencyMs: Math.round(latencyMs * 100) / 100,
      replicas: replicas.length,
      version: info.valkey_version ?? info.redis_version!,
    });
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
    return perSecond(this.#spans);
  }
}
