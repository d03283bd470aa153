import type { KeyGroups } from '@slotwise/placement';
import { useMutation } from '@tanstack/react-query';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';

/** Changes the open cluster's key groups, or begins or ends its trial. `isPossible` is false once it has been split. */
export function useGroupChange() {
  const { name, cluster } = useCluster();
  const changing = useMutation({
    mutationFn: ({ groups, trial }: { groups?: KeyGroups; trial?: boolean }) =>
      api.updateCluster({ name, body: { trial, keyMapping: groups && { ...cluster.keyMapping, groups } } }),
    onSuccess: (changed) => {
      cache.setQueryData(queries.cluster(name).queryKey, changed);
      return cache.invalidateQueries(queries.trial(name));
    },
  });
  const isPossible = cluster.nodes.filter(({ slots }) => slots > 0).length === 1 && !cluster.activeMigration;
  return { ...changing, isPossible };
}
