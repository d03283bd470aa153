import { setMaxListeners } from 'node:events';
import { coalesce } from '../model/coalesce.ts';
import { type LeaseStore, NotLeaderError, type TermId } from '../model/lease.ts';

/** One unbroken time as the leader. Once it has ended, nothing that was begun in it reaches the database or a server. */
export class Term {
  /** The highest term of another coordinator that was met on a server. */
  #highestSeen = 0;
  readonly #ended = new AbortController();

  constructor(
    public id: TermId,
    readonly leases: Pick<LeaseStore, 'confirm' | 'take' | 'isShared'>,
  ) {
    setMaxListeners(0, this.#ended.signal);
  }

  /** Its reason is a `NotLeaderError`. */
  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  /** Resolves if the database, asked after this call, still names this term. Otherwise it ends the term, and rejects. */
  readonly confirm = coalesce(async () => {
    if (!this.ended.aborted && !(await this.leases.confirm(this.id))) this.end(new NotLeaderError());
    this.ended.throwIfAborted();
    if (this.#highestSeen < this.id.number) return;
    const higher = { ...this.id, number: this.#highestSeen + 1 };
    if (await this.leases.take(this.id, higher)) this.id = higher;
    else this.end(new NotLeaderError());
    this.ended.throwIfAborted();
  });

  /** Takes a higher number, as a restored database needs to. Nobody has led in between, so the work under way goes on. */
  raiseAbove(number: number): Promise<void> {
    this.#highestSeen = Math.max(this.#highestSeen, number);
    return this.confirm();
  }

  end(reason: NotLeaderError): void {
    this.#ended.abort(reason);
  }
}
