import { EventEmitter } from 'node:events';
import { messageOf, type Migration } from '@slotwise/protocol';
import { fillsVacancy } from '../decide/terms.ts';
import { coalesce } from '../model/coalesce.ts';
import { type LeaseStore, type Member, NotLeaderError, type Roster, type TermId } from '../model/lease.ts';
import type { Ports } from './ports.ts';
import { Term } from './term.ts';

const ROUNDS_PER_LEASE = 6;

export interface ElectionPorts extends Pick<Ports, 'runtime' | 'log'> {
  leases: LeaseStore;
  leaseMs: number;
  /** The progress that a leader shares with the others. */
  progress(): Migration[];
}

/**
 * Keeps one coordinator's lease, and takes a new term when the leader's has run out. The lease only decides when to
 * try: it is the term that keeps two leaders from both changing something.
 */
export class Election extends EventEmitter<{ term: [Term]; round: [] }> {
  /** What the database said last. */
  roster: Roster | undefined;
  /** Why the latest round failed, if it did. */
  outage: Error | undefined;
  /** Whether this coordinator, as the leader, reaches no Redis server. A `ReachWatch` keeps it up to date. */
  isCutOff = false;
  #term: Term | undefined;
  /** The term of a leader that is cut off, which the next round is to end. */
  #toReplace: TermId | undefined;
  /** These three are by `Runtime.elapsed`. */
  #renewedAt: number | undefined;
  #stalledAt = -Infinity;
  #vacantSince: number | undefined;
  #state: 'candidate' | 'leaving' | 'gone' = 'candidate';
  #cancelTimer: (() => void) | undefined;

  constructor(
    private readonly ports: ElectionPorts,
    readonly member: Member,
  ) {
    super();
    this.setMaxListeners(0);
  }

  /** This coordinator's term, while it leads. */
  get term(): Term | undefined {
    return this.#term?.ended.aborted ? undefined : this.#term;
  }

  get leader(): Member | undefined {
    if (this.term) return this.member;
    return this.roster?.members.find(({ id }) => id === this.roster!.term.holder && id !== this.member.id);
  }

  /** Whether it leads, and has renewed its lease so lately that nobody else can have begun to. */
  get hasLease(): boolean {
    const { leases, leaseMs, runtime } = this.ports;
    return this.term !== undefined && (!leases.isShared || runtime.elapsed() - this.#renewedAt! < leaseMs);
  }

  /** Runs a round now, and from then on several in each lease. It never rejects: see `outage`. */
  readonly refresh = coalesce(async () => {
    const { runtime, log, leases, leaseMs } = this.ports;
    if (this.#state === 'gone') return;
    this.#cancelTimer?.();
    const startedAt = runtime.elapsed();
    try {
      await this.#round().catch((error) => {
        // A process that wakes from a pause finds its queries timed out, which says nothing about the database.
        if (this.outage || runtime.elapsed() - startedAt < leaseMs) throw error;
        return this.#round();
      });
      if (this.outage) log.info('The database answers again.');
      this.outage = undefined;
    } catch (error) {
      if (!this.outage) log.error(messageOf(error));
      this.outage = error as Error;
      this.#vacantSince = undefined;
    }
    if (leases.isShared || !this.term) {
      this.#cancelTimer = runtime.setTimer(leaseMs / ROUNDS_PER_LEASE, () => void this.refresh());
    }
    this.emit('round');
  });

  /** Takes the lead from the holder of this term, unless it has found a server again. */
  replaceCutOffLeader(term: TermId): Promise<void> {
    this.#toReplace = term;
    return this.refresh();
  }

  /** Stops standing for election. If it leads, its term goes on. */
  withdraw(): void {
    if (this.#state === 'candidate') this.#state = 'leaving';
  }

  /** Gives up the lease, so that another coordinator takes the lead at once. */
  async resign(): Promise<void> {
    this.#state = 'gone';
    this.#term?.end(new NotLeaderError('It is shutting down.'));
    // A round under way would renew the lease.
    await this.refresh();
    this.#cancelTimer?.();
    await this.ports.leases.resign(this.member);
  }

  async #round(): Promise<void> {
    const { runtime, leases, leaseMs } = this.ports;
    const startedAt = runtime.elapsed();
    const toReplace = this.#toReplace;
    this.#toReplace = undefined;
    const report = this.term && { progress: this.ports.progress(), isCutOff: this.isCutOff };
    this.roster = await leases.renew(this.member, report);
    await this.term?.confirm().catch((error) => {
      if (!(error instanceof NotLeaderError)) throw error;
    });
    const now = runtime.elapsed();
    if (leases.isShared && now - (this.#renewedAt ?? now) > leaseMs / 2) this.#stalledAt = now;
    this.#renewedAt = startedAt;
    this.#vacantSince = this.leader ? undefined : (this.#vacantSince ?? now);
    if (this.#state !== 'candidate') return;
    if (this.roster.isLeaderCutOff && this.roster.term.number === toReplace?.number) {
      this.ports.log.warn('The leader reaches no Redis server, and this coordinator does.');
      return this.#take(this.roster);
    }
    if (this.#vacantSince === undefined) return;
    const wasOurs = this.roster.term.holder === this.member.id;
    const vacancy = { forMs: now - this.#vacantSince, wasOurs, sinceOwnDelayMs: now - this.#stalledAt };
    if (fillsVacancy(vacancy, leaseMs)) await this.#take(this.roster);
  }

  async #take({ term: previous }: Roster): Promise<void> {
    const { leases, log } = this.ports;
    const id = { number: Math.max(previous.number, this.#term?.id.number ?? 0) + 1, holder: this.member.id };
    if (!(await leases.take(previous, id)) || this.#state !== 'candidate') return;
    this.isCutOff = false;
    const term = (this.#term = new Term(id, leases));
    term.ended.addEventListener('abort', () => {
      if (this.#state === 'gone') return;
      log.warn({ term: id.number }, messageOf(term.ended.reason));
      void this.refresh();
    });
    if (leases.isShared) log.info({ term: id.number }, 'This coordinator leads.');
    this.emit('term', term);
  }
}
