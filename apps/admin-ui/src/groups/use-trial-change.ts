import type { KeyMapping } from '@slotwise/placement';
import { useMutation } from '@tanstack/react-query';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';

/** Begins or ends the open cluster's trial, or takes its key mapping. `isPossible` is false once it has been split. */
export function useTrialChange() {
  const { name, cluster } = useCluster();
  const changing = useMutation({
    mutationFn: (body: { keyMapping?: KeyMapping; trial?: boolean }) => api.updateCluster({ name, body }),
    onSuccess: (changed) => {
      cache.setQueryData(queries.cluster(name).queryKey, changed);
      return cache.invalidateQueries(queries.trial(name));
    },
  });
  const isPossible = cluster.nodes.filter(({ slots }) => slots > 0).length === 1 && !cluster.activeMigration;
  return { ...changing, isPossible };
}
