import { type ClusterListeners, type ClusterMap, followCluster, hasEnded } from '@slotwise/protocol';
import { useEffect, useState, useSyncExternalStore } from 'react';
import { cache, RETRY_MS } from './cache.ts';
import { endpoint } from './client.ts';
import { queries } from './queries.ts';

function onVisibilityChange(listener: () => void) {
  document.addEventListener('visibilitychange', listener);
  return () => document.removeEventListener('visibilitychange', listener);
}

async function keepFollowing(name: string, listeners: ClusterListeners, signal: AbortSignal): Promise<void> {
  while (!signal.aborted) {
    // Whatever breaks the stream also fails the cluster's own query, which is where it is reported.
    await followCluster(endpoint, name, listeners, signal).catch(() => {});
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS * (1 + Math.random())));
  }
}

/** Returns the cluster's newest map from the event stream, and puts migration events into the query cache. */
export function useLiveMap(name: string): ClusterMap | undefined {
  const [map, setMap] = useState<ClusterMap>();
  // A browser allows six connections to a host over all its tabs, so hidden tabs give theirs up.
  const hidden = useSyncExternalStore(onVisibilityChange, () => document.hidden);

  useEffect(() => {
    if (hidden) return;
    const stream = new AbortController();
    const refreshCluster = () =>
      void cache.invalidateQueries({ queryKey: queries.cluster(name).queryKey }, { cancelRefetch: false });
    const listeners: ClusterListeners = {
      map(next) {
        setMap(next);
        refreshCluster();
      },
      migration(migration) {
        cache.setQueryData(queries.migration(name, migration.id).queryKey, migration);
        if (hasEnded(migration)) refreshCluster();
      },
    };
    void keepFollowing(name, listeners, stream.signal);
    return () => stream.abort();
  }, [name, hidden]);

  return map;
}
