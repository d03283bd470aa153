import { tableOf } from '@slotwise/protocol';
import { useQuery } from '@tanstack/react-query';
import { Outlet, useParams } from '@tanstack/react-router';
import { useMemo } from 'react';
import { ClusterContext } from '../api/cluster-context.ts';
import { useLiveMap } from '../api/live-map.ts';
import { queries } from '../api/queries.ts';
import { NodeColours } from '../ui/node.tsx';
import { PendingPage } from '../ui/page.tsx';

/** Loads and follows the cluster that the URL names, for all of its screens. */
export function ClusterFrame() {
  const { name } = useParams({ from: '/clusters/$name' });
  const query = useQuery(queries.cluster(name));
  const map = useLiveMap(name);
  const table = useMemo(() => map && tableOf(map), [map]);
  const cluster = query.data;

  if (query.error || !cluster || !map || !table) return <PendingPage title={name} query={query} />;
  return (
    <ClusterContext value={{ name, cluster, map, table }}>
      <NodeColours nodes={cluster.nodes}>
        <Outlet key={cluster.id} />
      </NodeColours>
    </ClusterContext>
  );
}
