import { isOutage, SlotwiseError } from '@slotwise/protocol';
import { coalesce } from '../../model/coalesce.ts';
import { resultWithin } from '../../model/runtime.ts';
import type { AccessStore, StoredToken } from '../../model/store.ts';
import { systemRuntime } from '../../model/system-runtime.ts';
import type { Caller } from './access.ts';

/** It takes seconds to notice an outage, so a known caller waits only this long for the database. */
const TIMEOUT_MS = 1000;

/** Keeps a copy of a shared database's tokens and sessions, so that known callers are still let in during an outage. */
export class LastKnownAccess {
  #fingerprint: string | undefined;
  #tokens = { id: new Map<string, StoredToken>(), hash: new Map<string, StoredToken>() };
  #sessions = new Map<string, number>();

  constructor(
    private readonly stored: AccessStore,
    /**
     * Gives the error of the present outage, if there is one. The database is not asked then, as that could take
     * seconds.
     */
    private readonly outage: () => Error | undefined,
  ) {}

  /** The same store, except that lookups fall back on the copy during an outage. */
  get store(): AccessStore {
    const { stored } = this;
    return {
      ...stored,
      token: (by, value) => this.#lookUp(() => stored.token(by, value), this.#tokens[by].get(value)),
      sessionExpiry: (hash) => this.#lookUp(() => stored.sessionExpiry(hash), this.#sessions.get(hash)),
    };
  }

  /**
   * Updates the copy. If tokens or sessions were deleted, it gives a predicate that matches the callers who used them.
   */
  readonly refresh = coalesce(async () => {
    const snapshot = await this.stored.loadAccess(this.#fingerprint);
    if (!snapshot) return undefined;
    const before = [...this.#tokens.id.keys(), ...this.#sessions.keys()];
    const { fingerprint, tokens, sessions } = snapshot;
    this.#fingerprint = fingerprint;
    this.#tokens = {
      id: new Map(tokens.map((stored) => [stored.token.id, stored])),
      hash: new Map(tokens.map((stored) => [stored.hash, stored])),
    };
    this.#sessions = new Map(sessions.map(({ hash, expiresAt }) => [hash, expiresAt]));
    const gone = new Set(before.filter((key) => !this.#tokens.id.has(key) && !this.#sessions.has(key)));
    return gone.size > 0
      ? ({ token, session }: Caller) => gone.has(token.id) || gone.has(session?.hash ?? '')
      : undefined;
  });

  async #lookUp<T>(ask: () => Promise<T | undefined>, known: T | undefined): Promise<T | undefined> {
    try {
      const outage = this.outage();
      if (outage) throw outage;
      const answer = ask();
      const isLate =
        known !== undefined && !(await resultWithin(systemRuntime, TIMEOUT_MS, Promise.allSettled([answer])));
      return isLate ? known : await answer;
    } catch (error) {
      if (!isOutage(error)) throw error;
      if (known !== undefined) return known;
      // The token may be newer than the copy, so it is not called wrong. This code makes an SDK of any release use its
      // map cache file.
      throw new SlotwiseError('coordinator-unreachable', `The token or session cannot be checked. ${error.message}`);
    }
  }
}
