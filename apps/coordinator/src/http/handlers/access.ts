import type { Session } from '@slotwise/protocol';
import { type Caller, SESSION_MS } from '../../services/access/access.ts';
import type { Leader } from '../../leader.ts';
import type { Authenticator } from '../authenticator.ts';
import type { Handlers } from '../handler.ts';

const COOKIE = { path: '/', httpOnly: true, sameSite: 'strict', secure: 'auto' } as const;

export const sessionOf = ({ token, session }: Caller): Session => ({ ...token, csrfToken: session?.csrfToken ?? '' });

export const accessHandlers = ({ access, audit, controller }: Leader, authenticator: Authenticator) =>
  ({
    createToken: ({ body }) =>
      access.createToken(body, body.cluster === undefined ? undefined : controller.cluster(body.cluster)),
    listTokens: ({ query }) => access.tokens(query),
    async revokeToken({ id, request }) {
      const { name, role, cluster } = await access.token(id);
      request.auditFacts = { name, role, cluster };
      await access.revokeToken(id);
    },
    async signIn({ body, request, reply }) {
      const caller = await authenticator.signIn(request, body.token);
      request.caller = caller;
      reply.setCookie(authenticator.cookieName(request), caller.secret, { ...COOKIE, maxAge: SESSION_MS / 1000 });
      return sessionOf(caller);
    },
    async signOut({ caller, request, reply }) {
      await access.signOut(caller);
      reply.clearCookie(authenticator.cookieName(request), COOKIE);
    },
    listAudit: ({ query }) => audit.entries(query),
  }) satisfies Partial<Handlers>;
