import { isOutage, SlotwiseError } from '@slotwise/protocol';
import { MutationCache, QueryCache, QueryClient } from '@tanstack/react-query';
import { forgetDrafts } from '../ui/draft.tsx';
import { hasCode, reachability } from './client.ts';

export const RETRY_MS = 1000;
export const SESSION_KEY = ['session'];

let signInReason: Error | undefined;

/** Why the sign-in screen is shown, unless the user signed out or has only just arrived. */
export const whySignedOut = () => signInReason;

export function setSignInReason(reason: Error | undefined): void {
  signInReason = reason;
}

/** Shows the sign-in screen, and drops everything that the session was allowed to see. */
export function forgetSession(reason?: Error): void {
  signInReason = reason;
  forgetDrafts();
  cache.setQueryData(SESSION_KEY, null);
  cache.removeQueries({ predicate: ({ queryKey }) => queryKey[0] !== SESSION_KEY[0] });
}

/** Whether a 401 was for a session that has ended, and not for a request without a session. */
export const isSessionEnd = (error: Error) => error instanceof SlotwiseError && error.sessionEnded;

function onError(error: Error): void {
  if (!hasCode(error, 'unauthorized') || !cache.getQueryData(SESSION_KEY)) return;
  forgetSession(isSessionEnd(error) ? error : new Error('The session has ended. Sign in again.'));
}

export const cache: QueryClient = new QueryClient({
  queryCache: new QueryCache({ onError }),
  mutationCache: new MutationCache({ onError }),
  defaultOptions: {
    // The browser's idea of being offline says nothing about a coordinator on this machine or network.
    queries: {
      networkMode: 'always',
      retry: (_, error) => isOutage(error),
      retryDelay: RETRY_MS,
    },
    // Changes carry tokens and node passwords, so none is kept once its form is gone.
    mutations: { networkMode: 'always', gcTime: 0 },
  },
});

reachability.subscribe(() => {
  if (reachability.get()) void cache.invalidateQueries({}, { cancelRefetch: false });
});
