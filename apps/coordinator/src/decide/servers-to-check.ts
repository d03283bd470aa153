import { isSamePrimary } from '../model/identity.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';

/** The nodes whose primary, and those whose replicas, must be checked at once because of a commit. */
export function serversToCheck(before: Cluster, after: Cluster): Record<'primaries' | 'replicas', ClusterNode[]> {
  // A primary puts some work off while it is frozen, and waits for the tombstone of the server that it replaced.
  const released = [
    ...before.freezes.filter((freeze) => !after.freezes.includes(freeze)).map(({ node }) => node),
    ...before.tombstones.filter((tombstone) => !after.tombstones.includes(tombstone)).map(({ id }) => id),
  ];
  if (before.nodes === after.nodes && released.length === 0) return { primaries: [], replicas: [] };

  const former = new Map(before.nodes.map((node) => [node.id, node]));
  const hasOtherReplicas = ({ id, replicas, failover }: ClusterNode) =>
    replicas !== former.get(id)?.replicas || failover !== former.get(id)?.failover;
  const hasChanged = ({ id, primary, slots }: ClusterNode) => {
    const was = former.get(id);
    return (
      slots !== was?.slots || !isSamePrimary(primary, was.primary) || primary.passwordFrom !== was.primary.passwordFrom
    );
  };
  return {
    primaries: after.nodes.filter((node) => hasChanged(node) || hasOtherReplicas(node) || released.includes(node.id)),
    replicas: after.nodes.filter(hasOtherReplicas),
  };
}
