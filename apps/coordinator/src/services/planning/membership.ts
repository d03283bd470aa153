import { applyNodeChange } from '@slotwise/placement';
import { MAX_NODES, type NodeInput, type PlanRequest, SlotwiseError } from '@slotwise/protocol';
import { assertWellFormed } from '../../redis/newcomers.ts';
import { layoutOf, placedNodeOf } from '../../model/layout.ts';
import { spareOf } from '../../decide/spares.ts';
import { nodeOf } from '../../model/cluster.ts';
import type { Cluster, PlacedNode } from '../../model/records.ts';

export type MemberNode = Omit<PlacedNode, 'slots'>;

export interface Membership {
  /** The nodes afterwards, in the order of joining. */
  members: MemberNode[];
  /** From the id of a replaced node to that of the node which takes over its slots. */
  successors: Map<string, string>;
}

/** Works out the cluster's nodes and their weights after a request. */
export function membershipOf(cluster: Cluster, request: PlanRequest): Membership {
  const additions = [...(request.addNodes ?? []), ...(request.addSpares ?? []).map((id) => spareOf(cluster, id))];
  assertWellFormed(additions, cluster.nodes);
  const successors = new Map(Object.entries(request.replaceNodes ?? {}));
  const predecessors = predecessorsOf(cluster, successors, additions);
  const removeNodes = [...(request.removeNodes ?? []), ...successors.keys()];

  const joining = additions.map((node, index) => ({
    ...node,
    weight: node.weight ?? predecessors.get(node.id)?.weight ?? 1,
    ordinal: cluster.nextOrdinal + index,
  }));
  const known = new Map([...layoutOf(cluster).nodes, ...joining].map((node) => [node.id, node]));
  const members = applyNodeChange(cluster.nodes, { addNodes: joining, removeNodes, weights: request.weights }).map(
    ({ id, weight }) => ({ ...known.get(id)!, weight }),
  );
  if (members.length > MAX_NODES) {
    throw new SlotwiseError('limit-exceeded', `A cluster has at most ${MAX_NODES} nodes.`);
  }
  return { members, successors };
}

function predecessorsOf(cluster: Cluster, successors: Map<string, string>, additions: NodeInput[]) {
  const predecessors = new Map<string, MemberNode>();
  for (const [old, id] of successors) {
    if (!additions.some((node) => node.id === id)) {
      throw new SlotwiseError('invalid-request', `${id} cannot replace ${old}: {needs} too.`, {
        needs: { field: 'addNodes' },
      });
    }
    if (predecessors.has(id)) {
      throw new SlotwiseError('invalid-request', `${id} can replace only one node. Remove the other instead.`);
    }
    predecessors.set(id, placedNodeOf(nodeOf(cluster, old)));
  }
  return predecessors;
}
