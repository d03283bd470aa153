import { CSRF_HEADER, isOutage, type Session } from '@slotwise/protocol';
import { queryOptions, useQuery } from '@tanstack/react-query';
import { cache, forgetSession, isSessionEnd, SESSION_KEY, setSignInReason } from './cache.ts';
import { api, endpoint, hasCode } from './client.ts';

/** A sign-in link's token, from when it is removed from the URL until the coordinator has answered for it. */
let linkToken: string | null = null;

function adopt(session: Session): Session {
  endpoint.headers = { [CSRF_HEADER]: session.csrfToken };
  setSignInReason(undefined);
  return session;
}

async function fetchSession(): Promise<Session | null> {
  const token = linkToken;
  try {
    const session = await (token ? api.signIn({ body: { token } }) : api.getSession({}));
    linkToken = null;
    return adopt(session);
  } catch (error) {
    if (isOutage(error)) throw error;
    linkToken = null;
    if (token || isSessionEnd(error as Error)) setSignInReason(error as Error);
    else if (!hasCode(error, 'unauthorized')) throw error;
    return null;
  }
}

/** The session, or null where nobody is signed in. Another tab may change it, so it is read again on focus. */
export const sessionQuery = queryOptions({ queryKey: SESSION_KEY, queryFn: fetchSession, staleTime: 5000 });

function takeLinkToken(): boolean {
  linkToken = new URLSearchParams(location.hash.slice(1)).get('token');
  if (linkToken === null) return false;
  history.replaceState(null, '', location.pathname + location.search);
  return true;
}

/** Asks who is signed in, or signs in with the `#token=` of the URL, now and whenever one is pasted there. */
export function openSession(): void {
  takeLinkToken();
  void cache.prefetchQuery(sessionQuery);
  addEventListener('hashchange', () => {
    if (takeLinkToken()) void cache.resetQueries({ queryKey: SESSION_KEY });
  });
}

export async function signIn(token: string): Promise<void> {
  cache.setQueryData(SESSION_KEY, adopt(await api.signIn({ body: { token } })));
}

export async function signOut(): Promise<void> {
  await api.signOut({});
  forgetSession();
}

export function useIsAdmin(): boolean {
  return useQuery({ ...sessionQuery, refetchOnMount: false }).data?.role === 'admin';
}
