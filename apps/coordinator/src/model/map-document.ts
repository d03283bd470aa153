import { isDeepStrictEqual } from 'node:util';
import { spreadsEveryKey } from '@slotwise/placement';
import type { ClusterMap, MapNode } from '@slotwise/protocol';
import { advertisedAddress, primaryAddress } from './address.ts';
import { observerName } from './user-names.ts';
import type { Cluster, ClusterNode } from './records.ts';

/** Each node's entry in the map is cached, since parsing a thousand addresses at each commit would lengthen a freeze. */
const mapNodes = new WeakMap<ClusterNode, MapNode>();

function mapNodeOf(node: ClusterNode): MapNode {
  let described = mapNodes.get(node);
  if (!described) mapNodes.set(node, (described = describeNode(node)));
  return described;
}

function describeNode(node: ClusterNode): MapNode {
  const { user, runId } = node.primary;
  return {
    id: node.id,
    ...advertisedAddress(primaryAddress(node)),
    user,
    runId,
    slots: node.slots,
    ...(node.waitsForReplica && { waitForReplica: true }),
    ...(node.countsWrites && { countWrites: true }),
    ...(node.failedOverFromHang && { failedOverFromHang: true }),
    ...(node.formerUser && { formerUser: node.formerUser }),
    ...(node.switchedFrom && { switchedFrom: node.switchedFrom }),
  };
}

export const frozenSlots = ({ freezes }: Cluster): string => freezes.map(({ slots }) => slots).join(',');

/** A client that knows only an earlier format must refuse a map by which it would misroute, or acknowledge too soon. */
function formatOf({ keyMapping, nodes }: Cluster): ClusterMap['format'] {
  if (!spreadsEveryKey(keyMapping, 0)) return 3;
  const waits = nodes.some(({ waitsForReplica }) => waitsForReplica);
  return keyMapping.groups || keyMapping.type === 'twemproxy' || waits ? 2 : 1;
}

/** What clients may know of a cluster. Nodes compare maps by their first four fields, so keep those in this order. */
export function mapOf(cluster: Cluster): ClusterMap {
  return {
    format: formatOf(cluster),
    clusterId: cluster.id,
    version: cluster.version,
    name: cluster.name,
    purpose: cluster.purpose,
    keyMapping: cluster.keyMapping,
    observer: observerName(cluster.id),
    passwordVersion: cluster.passwordVersion,
    nodes: cluster.nodes.map(mapNodeOf),
    frozen: frozenSlots(cluster),
    ...(cluster.trial && { trial: true }),
  };
}

/** Whether two records have the same map. Most of a record is shared from one revision to the next, so little is compared. */
export function hasSameMap(a: Cluster, b: Cluster): boolean {
  return a === b || isDeepStrictEqual(mapOf(a), mapOf(b));
}
