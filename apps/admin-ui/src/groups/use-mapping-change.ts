import type { KeyMapping } from '@slotwise/placement';
import { isSplit } from '@slotwise/protocol';
import { useMutation } from '@tanstack/react-query';
import { cache } from '../api/cache.ts';
import { api } from '../api/client.ts';
import { useCluster } from '../api/cluster-context.ts';
import { queries } from '../api/queries.ts';
import { usePreview } from '../plan/use-preview.tsx';

/** Changes the open cluster's groups or databases: at once, or after a split by opening the preview of a plan. */
export function useMappingChange() {
  const { name, cluster } = useCluster();
  const preview = usePreview();
  /** Listing or unlisting a database moves no key, so it never takes a plan. */
  const takesPlan = (onlyLists = false) => isSplit(cluster) && !onlyLists;
  const changing = useMutation({
    async mutationFn({ onlyLists, ...parts }: Pick<KeyMapping, 'groups' | 'spread'> & { onlyLists?: boolean }) {
      const keyMapping = { ...cluster.keyMapping, ...parts };
      if (takesPlan(onlyLists)) return void (await preview.mutateAsync({ keyMapping }));
      cache.setQueryData(queries.cluster(name).queryKey, await api.updateCluster({ name, body: { keyMapping } }));
      void cache.invalidateQueries(queries.trial(name));
    },
  });
  return { ...changing, takesPlan };
}
