import { isOutage, SlotwiseError } from '@slotwise/protocol';
import pTimeout from 'p-timeout';
import { coalesce } from '../../model/coalesce.ts';
import type { AccessStore, StoredToken } from '../../model/store.ts';
import type { Caller } from './access.ts';

/** A database that has gone silent takes seconds to count as away, and known callers need not wait for that. */
const PATIENCE_MS = 1000;

/** The tokens and sessions of a shared database as they were last seen, which stand in while it is away. */
export class KnownAccess {
  #fingerprint: string | undefined;
  #tokens = { id: new Map<string, StoredToken>(), hash: new Map<string, StoredToken>() };
  #sessions = new Map<string, number>();

  constructor(
    private readonly stored: AccessStore,
    /** Why the database is taken to be away, if it is. Asking it could then take seconds. */
    private readonly outage: () => Error | undefined,
  ) {}

  /** The store, with lookups that outlast the database. */
  get store(): AccessStore {
    const { stored } = this;
    return {
      ...stored,
      token: (by, value) => this.#lookUp(() => stored.token(by, value), this.#tokens[by].get(value)),
      sessionExpiry: (hash) => this.#lookUp(() => stored.sessionExpiry(hash), this.#sessions.get(hash)),
    };
  }

  /** If tokens or sessions have gone since the last time, it gives a test for the callers that used them. */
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
      return await (known === undefined
        ? ask()
        : pTimeout(ask(), { milliseconds: PATIENCE_MS, fallback: () => known }));
    } catch (error) {
      if (!isOutage(error)) throw error;
      if (known !== undefined) return known;
      // It may be newer than what is known. With this code, an SDK of any release turns to its map cache file.
      throw new SlotwiseError('coordinator-unreachable', `The token or session cannot be checked. ${error.message}`);
    }
  }
}
