import { randomBytes } from 'node:crypto';
import { EventEmitter } from 'node:events';
import { type Page, type PageQuery, SlotwiseError, type Token } from '@slotwise/protocol';
import type { AccessStore, StoredToken } from '../../model/store.ts';
import { hashOf, newSecret } from './secrets.ts';

export const SESSION_MS = 12 * 3600_000;
/** The id and name of the token that the coordinator is started with. */
const ADMIN_ID = 'admin';

/** Who sent a request. */
export interface Caller {
  token: Token;
  /** The bearer token or session cookie that it came with. */
  secret: string;
  session?: { hash: string; csrfToken: string; expiresAt: number };
}

function sessionCaller(token: Token, cookie: string, session: { hash: string; expiresAt: number }): Caller {
  return { token, secret: cookie, session: { ...session, csrfToken: hashOf('csrf', cookie) } };
}

/** Manages tokens and sessions. The `ended` event carries a predicate that matches the callers who just lost access. */
export class Access extends EventEmitter<{ ended: [(caller: Caller) => boolean] }> {
  readonly #admin: StoredToken;

  constructor(
    private readonly store: AccessStore,
    adminToken: string,
    /**
     * Gives the admin token hashes of all running coordinators. Each accepts them all, so that the token can be
     * replaced one coordinator at a time.
     */
    private readonly adminTokenHashes: () => string[] = () => [],
  ) {
    super();
    const token: Token = { id: ADMIN_ID, name: ADMIN_ID, role: 'admin', createdAt: new Date().toISOString() };
    this.#admin = { token, hash: hashOf(adminToken) };
  }

  async createToken(
    { name, role }: Pick<Token, 'name' | 'role'>,
    cluster: { id: string; name: string } | undefined,
  ): Promise<Token & { token: string }> {
    if (role === 'client' && !cluster) {
      throw new SlotwiseError('invalid-request', 'A client token needs the cluster that it is for.');
    }
    if (role !== 'client' && cluster) {
      throw new SlotwiseError('invalid-request', 'Admin and viewer tokens cover every cluster. Leave the cluster out.');
    }
    if (/^(admin|coordinator)$/i.test(name)) {
      throw new SlotwiseError('invalid-request', `The audit log keeps the name ${name} for itself. Choose another.`);
    }
    const secret = newSecret();
    const id = randomBytes(6).toString('hex');
    const token = { id, name, role, cluster: cluster?.name, createdAt: new Date().toISOString() };
    await this.store.addToken({ token, hash: hashOf(secret) }, cluster?.id);
    return { ...token, token: secret };
  }

  tokens(query: PageQuery): Promise<Page<Token>> {
    return this.store.tokens(query);
  }

  async token(id: string): Promise<Token> {
    const stored = await this.store.token('id', id);
    if (!stored) throw new SlotwiseError('not-found', `There is no token with the id ${id}.`);
    return stored.token;
  }

  async revokeToken(id: string): Promise<void> {
    await this.store.revokeToken(id);
    this.endRevoked(new Set([id]));
  }

  /** Ends the event streams of these revoked tokens. */
  endRevoked(ids: ReadonlySet<string>): void {
    this.emit('ended', ({ token }) => ids.has(token.id));
  }

  #adminTokens(): StoredToken[] {
    return [...new Set([this.#admin.hash, ...this.adminTokenHashes()])].map((hash) => ({
      token: this.#admin.token,
      hash,
    }));
  }

  async byToken(secret: string): Promise<Caller | undefined> {
    const hash = hashOf(secret);
    const isAdmin = hash === this.#admin.hash || this.adminTokenHashes().includes(hash);
    const stored = isAdmin ? this.#admin : await this.store.token('hash', hash);
    return stored && { token: stored.token, secret };
  }

  /** A session's hash covers its token's hash, so replacing the admin token ends the old token's sessions. */
  async bySession(cookie: string): Promise<Caller | undefined> {
    const [id = ''] = cookie.split('.');
    const candidates = id === ADMIN_ID ? this.#adminTokens() : [(await this.store.token('id', id)) ?? []].flat();
    for (const stored of candidates) {
      const hash = hashOf(stored.hash, cookie);
      const expiresAt = (await this.store.sessionExpiry(hash)) ?? 0;
      if (expiresAt > Date.now()) return sessionCaller(stored.token, cookie, { hash, expiresAt });
    }
    return undefined;
  }

  /** Whether a cookie that no longer works was a session of a token that is gone. */
  async wasRevoked(cookie: string): Promise<boolean> {
    const [id = ''] = cookie.split('.');
    return /^[\da-f]{12}$/.test(id) && !(await this.store.token('id', id));
  }

  /** Starts a session, and gives its caller, whose `secret` is the cookie. */
  async signIn({ token, secret }: Caller): Promise<Caller> {
    if (token.role === 'client') {
      throw new SlotwiseError('forbidden', 'A client token is for the SDK. Sign in with an admin or viewer token.');
    }
    const cookie = `${token.id}.${newSecret()}`;
    const session = { hash: hashOf(hashOf(secret), cookie), expiresAt: Date.now() + SESSION_MS };
    await this.store.addSession(session.hash, token.id, session.expiresAt);
    return sessionCaller(token, cookie, session);
  }

  async signOut({ session }: Caller): Promise<void> {
    if (!session) return;
    await this.store.deleteSession(session.hash);
    this.emit('ended', (caller) => caller.session?.hash === session.hash);
  }
}
