import { createHash } from 'node:crypto';
import { SlotwiseError } from '@slotwise/protocol/wire';
import { backoff, CoordinatorClient, ignore, reasonOf, type Settings, wait } from '@slotwise/router';

/** Only a password of this form is checked with the coordinator, which locks out an address after wrong guesses. */
const TOKEN = /^sw_[\w-]{43}$/;
const REFUSALS = ['unauthorized', 'forbidden', 'not-found'];

/** Passwords are compared by their hashes, so timing tells nothing. */
const hashOf = (password: string) => createHash('sha256').update(password).digest('hex');

const isRefusal = (error: unknown) => error instanceof SlotwiseError && REFUSALS.includes(error.code);

/**
 * Decides which passwords open a connection. A token is checked with the coordinator once, so it keeps working in an
 * outage. An event stream is then kept open with that token, and the coordinator ends it if the token is revoked.
 */
export class Passwords {
  /** The hash of each accepted password, and the hash of the token whose revocation ends it. */
  readonly #accepted = new Map<string, string>();
  readonly #checks = new Map<string, Promise<void>>();
  readonly #own: string;
  readonly #stop = new AbortController();

  constructor(
    private readonly settings: Settings,
    password: string | undefined,
    private readonly onRevoked: (credential: string) => void,
  ) {
    const token = settings.token.trim();
    this.#own = hashOf(token);
    if (password !== undefined) this.#accepted.set(hashOf(password), this.#own);
    this.#accept(token, new CoordinatorClient(settings));
  }

  get isOwnTokenRevoked(): boolean {
    return !this.#accepted.has(this.#own);
  }

  /** Returns the id that `onRevoked` will get for this password, or undefined if the password is wrong. */
  readonly authenticate = async (password: string): Promise<string | undefined> => {
    const hash = hashOf(password);
    if (!this.#accepted.has(hash) && TOKEN.test(password)) {
      const check = this.#checks.get(hash) ?? this.#check(password).finally(() => this.#checks.delete(hash));
      this.#checks.set(hash, check);
      await check;
    }
    return this.#accepted.get(hash);
  };

  async #check(token: string): Promise<void> {
    const coordinator = new CoordinatorClient({ ...this.settings, token });
    try {
      await coordinator.credentials();
      this.#accept(token, coordinator);
    } catch (error) {
      coordinator.close();
      if (isRefusal(error)) return;
      this.settings.logger.warn(reasonOf(error), 'cannot check a token');
      throw new Error('this proxy has not seen that token before, and cannot reach the coordinator to check it', {
        cause: error,
      });
    }
  }

  #accept(token: string, coordinator: CoordinatorClient): void {
    const hash = hashOf(token);
    this.#accepted.set(hash, hash);
    void this.#watch(hash, coordinator).finally(() => coordinator.close());
  }

  async #watch(credential: string, coordinator: CoordinatorClient): Promise<void> {
    const { signal } = this.#stop;
    for (let failures = 0; !signal.aborted; failures++) {
      const error = await coordinator.watchMaps(() => (failures = 0), ignore, signal).catch((error: unknown) => error);
      if (isRefusal(error)) return this.#revoke(credential);
      await wait(backoff(failures, 20, 2000), signal);
    }
  }

  #revoke(credential: string): void {
    for (const [hash, each] of this.#accepted) if (each === credential) this.#accepted.delete(hash);
    const whose = credential === this.#own ? "the proxy's own token" : "a client's token";
    this.settings.logger.warn({}, `${whose} was revoked, so its connections are closed`);
    this.onRevoked(credential);
  }

  close(): void {
    this.#stop.abort();
  }
}
