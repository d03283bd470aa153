import { randomUUID } from 'node:crypto';
import { CSRF_HEADER, type Role, SlotwiseError } from '@slotwise/protocol';
import type { FastifyRequest } from 'fastify';
import type { Caller } from '../services/access/access.ts';
import { GuessLimiter } from '../services/access/guess-limiter.ts';
import { hashOf, looksGenerated } from '../services/access/secrets.ts';
import type { Coordinator } from '../coordinator.ts';

const wrongToken = () => new SlotwiseError('unauthorized', 'The token is wrong, or has been revoked.');

/** Identifies a request's caller and checks their role, before the body is read. */
export class Authenticator {
  readonly #bearerGuesses = new GuessLimiter();
  readonly #signInGuesses = new GuessLimiter();

  constructor(private readonly coordinator: Pick<Coordinator, 'access' | 'maps' | 'store'>) {}

  /** Browsers share cookies among a host's ports, so each deployment needs its own name, common to its coordinators. */
  cookieName(request: FastifyRequest): string {
    const { leases, secret } = this.coordinator.store;
    return `slotwise_session_${leases.isShared ? hashOf('cookie', secret).slice(0, 8) : request.socket.localPort}`;
  }

  async authorize(request: FastifyRequest, allow: readonly Role[]): Promise<Caller> {
    const caller = await (request.headers.authorization ? this.#bearer(request) : this.#session(request));
    const { role, cluster } = caller.token;
    if (!allow.includes(role)) {
      throw new SlotwiseError('forbidden', `This needs the role ${allow.join(' or ')}, and the token's is ${role}.`);
    }
    const { name } = request.params as { name?: string };
    if (role === 'client' && name !== cluster) {
      // A misspelt name should be reported as one, and a cluster's name is no secret from a token's holder.
      if (name !== undefined) this.coordinator.maps.current(name);
      throw new SlotwiseError('forbidden', `This token is only for the cluster ${cluster}.`);
    }
    return caller;
  }

  async signIn(request: FastifyRequest, secret: string): Promise<Caller> {
    const caller = await this.coordinator.access.byToken(secret);
    // Nothing is awaited between this check and the count, or parallel guesses would all pass it.
    this.#signInGuesses.assertAllowed(request.ip);
    if (caller) return this.coordinator.access.signIn(caller);
    this.#signInGuesses.count(request.ip, randomUUID());
    request.log.warn({ address: request.ip }, 'Failed sign-in');
    throw wrongToken();
  }

  /**
   * Only a token that a person chose can be guessed, so generated tokens are exempt from the limit on guesses. Otherwise
   * wrong tokens from one address would cut off valid applications there, and revoked ones would lock out the admin.
   */
  async #bearer(request: FastifyRequest): Promise<Caller> {
    const secret = /^bearer +(\S+)$/i.exec(request.headers.authorization!)?.[1];
    if (!secret) throw new SlotwiseError('unauthorized', 'The Authorization header must read "Bearer TOKEN".');
    const caller = await this.coordinator.access.byToken(secret);
    if (looksGenerated(secret)) {
      if (caller) return caller;
      throw wrongToken();
    }
    const guess = hashOf(secret);
    this.#bearerGuesses.assertAllowed(request.ip, guess);
    if (caller) return caller;
    this.#bearerGuesses.count(request.ip, guess);
    throw wrongToken();
  }

  async #session(request: FastifyRequest): Promise<Caller> {
    const cookie = request.cookies[this.cookieName(request)];
    if (!cookie) throw new SlotwiseError('unauthorized', 'Send "Authorization: Bearer TOKEN", or sign in.');
    const caller = await this.coordinator.access.bySession(cookie);
    if (!caller) {
      const why = (await this.coordinator.access.wasRevoked(cookie)) ? ', because its token was revoked' : '';
      throw new SlotwiseError('unauthorized', `The session has ended${why}. Sign in again.`, { sessionEnded: true });
    }
    const reads = request.method === 'GET' || request.method === 'HEAD';
    if (!reads && hashOf(String(request.headers[CSRF_HEADER])) !== hashOf(caller.session!.csrfToken)) {
      throw new SlotwiseError(
        'forbidden',
        `A change made with a session cookie needs its csrfToken in ${CSRF_HEADER}.`,
      );
    }
    return caller;
  }
}
