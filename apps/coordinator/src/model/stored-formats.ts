import { allServersOf, shownAddress } from './address.ts';
import { clusterNodeOf } from './layout.ts';
import type { Cluster, PlacedNode, Primary, Tombstone } from './records.ts';

/** A cluster as release 0.1.0 stored it, in its database and its backups. */
type FirstFormat = Omit<Cluster, 'revision' | 'nodes' | 'freezes' | 'tombstones'> & {
  nodes: (PlacedNode & Pick<Primary, 'user' | 'runId'>)[];
  frozen: string;
  formerServers?: Tombstone[];
};

/** Release 0.2.0 rewrote the configuration of servers that had been replicas, and of sealed ones that got an AOF. */
function rewrittenServersOf(cluster: Cluster): string[] {
  const nodes = cluster.nodes.filter(({ replicas }) => replicas?.length);
  const withAof = cluster.seal?.servers.filter(({ defaultSwitchedOff }) => defaultSwitchedOff) ?? [];
  return [...new Set([...allServersOf({ ...cluster, nodes, spares: [] }), ...withAof].map(shownAddress))];
}

/** Brings a stored cluster to the present shape. It is stored in that shape at its next commit. */
export function upgradeCluster(stored: Cluster | FirstFormat): Cluster {
  if (!('frozen' in stored))
    return { ...stored, rewrittenServers: stored.rewrittenServers ?? rewrittenServersOf(stored) };
  const { frozen, formerServers = [], ...rest } = stored;
  const nodes = stored.nodes.map(({ user, runId, ...node }) => clusterNodeOf(node, { user, runId }));
  // Nobody owns this freeze, so the controller thaws it.
  const freezes = frozen ? [{ id: 'stored', owner: '', node: '', user: '', slots: frozen, deadline: 0 }] : [];
  return { revision: 0, ...rest, nodes, freezes, tombstones: formerServers, rewrittenServers: [] };
}
