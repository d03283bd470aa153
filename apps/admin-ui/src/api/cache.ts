import { isOutage } from '@slotwise/protocol';
import { MutationCache, QueryCache, QueryClient } from '@tanstack/react-query';
import { hasCode, reachability } from './client.ts';

export const RETRY_MS = 1000;
export const SESSION_KEY = ['session'];

/** Shows the sign-in screen, and drops everything that the session was allowed to see. */
export function forgetSession(): void {
  cache.setQueryData(SESSION_KEY, null);
  cache.removeQueries({ predicate: ({ queryKey }) => queryKey[0] !== SESSION_KEY[0] });
}

function onError(error: Error): void {
  if (hasCode(error, 'unauthorized')) forgetSession();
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
