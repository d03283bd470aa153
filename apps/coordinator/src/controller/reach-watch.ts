// A leader that reaches the database and no Redis server renews its lease, and does nothing. So it tells the standbys that it
// is cut off, and one that reaches a server takes over. Both try the same servers in the same way, so the new leader is not
// cut off in its turn, and nobody takes over while every server is really down.
import { allServersOf } from '../model/address.ts';
import type { Cluster } from '../model/records.ts';
import { resultWithin, type Runtime } from '../model/runtime.ts';
import { type ServerAddress, SERVERS_AT_ONCE } from '../model/servers.ts';
import type { Election } from './election.ts';

const SIGN_IN_TIMEOUT_MS = 1000;

interface ReachPorts {
  runtime: Runtime;
  intervalMs: number;
  leaseMs: number;
  clusters(): Cluster[];
  /** Signs in to a server on a new connection, and hangs up. */
  signIn(server: ServerAddress): Promise<unknown>;
}

/** Finds out whether this coordinator reaches any server, whenever that could decide who leads. */
export class ReachWatch {
  /** When a node last answered a check. Times are by `Runtime.elapsed`. */
  #heardAt = -Infinity;
  /** Since when this coordinator has reached a server while the leader of `term` has not. */
  #betterThan: { term: number; since: number } | undefined;
  #cancelTimer: (() => void) | undefined;
  #isStopped = false;

  constructor(
    private readonly ports: ReachPorts,
    private readonly election: Election,
  ) {}

  /** Call it when a node answers a health check, which spares a leader its own tries. */
  heardServer(): void {
    this.#heardAt = this.ports.runtime.elapsed();
    this.election.isCutOff = false;
  }

  start(): void {
    if (this.#isStopped) return;
    const { runtime, intervalMs } = this.ports;
    this.#cancelTimer = runtime.setTimer(intervalMs, () => {
      void (this.election.term ? this.#checkSelf() : this.#checkLeader()).then(() => this.start());
    });
  }

  stop(): void {
    this.#isStopped = true;
    this.#cancelTimer?.();
  }

  async #checkSelf(): Promise<void> {
    const { runtime, intervalMs } = this.ports;
    const hasHeard = () => runtime.elapsed() - this.#heardAt < 1.5 * intervalMs;
    const servers = hasHeard() ? [] : this.#servers();
    this.election.isCutOff = servers.length > 0 && !(await this.#reachesAny(servers)) && !hasHeard();
  }

  async #checkLeader(): Promise<void> {
    const { runtime, intervalMs, leaseMs } = this.ports;
    const { roster, outage } = this.election;
    if (!roster?.isLeaderCutOff || outage || !(await this.#reachesAny(this.#servers()))) {
      this.#betterThan = undefined;
      return;
    }
    const term = roster.term.number;
    if (this.#betterThan?.term !== term) this.#betterThan = { term, since: runtime.elapsed() };
    // A server may just have come back. The leader gets the time to try it again, and to say so at its next renewal.
    const patienceMs = intervalMs + SIGN_IN_TIMEOUT_MS + leaseMs / 2;
    if (runtime.elapsed() - this.#betterThan.since >= patienceMs) await this.election.replaceCutOffLeader(roster.term);
  }

  /** A few servers, spread evenly over all clusters, which every coordinator chooses alike. */
  #servers(): ServerAddress[] {
    const clusters = this.ports.clusters().toSorted((a, b) => (a.id < b.id ? -1 : 1));
    const all = clusters.flatMap(allServersOf);
    const count = Math.min(all.length, SERVERS_AT_ONCE);
    return Array.from({ length: count }, (_, index) => all[Math.floor((index * all.length) / count)]!);
  }

  async #reachesAny(servers: ServerAddress[]): Promise<boolean> {
    const first = Promise.any(servers.map((server) => this.ports.signIn(server))).then(() => true);
    return (await resultWithin(this.ports.runtime, SIGN_IN_TIMEOUT_MS, first)) ?? false;
  }
}
