import type { KeyMapping } from '@slotwise/placement';
import { isSplit } from '@slotwise/protocol';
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
  const isPossible = !isSplit(cluster) && !cluster.activeMigration;
  return { ...changing, isPossible };
}
