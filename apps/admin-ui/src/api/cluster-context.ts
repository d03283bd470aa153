import type { ClusterMap, ClusterView } from '@slotwise/protocol';
import { createContext, use } from 'react';

export interface OpenCluster {
  name: string;
  cluster: ClusterView;
  map: ClusterMap;
  /** The id of each slot's owner in `map`. */
  table: string[];
}

export const ClusterContext = createContext<OpenCluster | undefined>(undefined);

/** The cluster that the URL names. Its screens are not shown until it has loaded. */
export const useCluster = (): OpenCluster => use(ClusterContext)!;
