import { databasesOf } from '@slotwise/placement';
import type { ComponentProps } from 'react';
import { useCluster } from '../api/cluster-context.ts';
import { optionsOf, Select } from '../ui/form.tsx';

/** Chooses one of the cluster's databases. It is not shown where database 0 is the only one. */
export function DatabaseSelect(props: ComponentProps<typeof Select>) {
  const databases = databasesOf(useCluster().cluster.keyMapping);
  return databases.length > 1 && <Select {...props}>{optionsOf(databases.map(String))}</Select>;
}
