import { type Check, messageOf } from '@slotwise/protocol';
import pMap from 'p-map';
import type { Connection, Info } from '../../redis/connection.ts';
import type { Cluster, StoredPlan } from '../../model/records.ts';

/** Writing to 1,000 sockets in one turn would hold up the API. */
const NODES_AT_ONCE = 64;

export interface InspectedNode {
  admin: Connection;
  info: Info;
  /** How many replicas the coordinator keeps for it, or will once it has joined. */
  managedReplicas?: number;
}

/** What every check gets to look at. */
export interface PreflightContext {
  cluster: Cluster;
  plan: StoredPlan['view'];
  nodes: Map<string, InspectedNode>;
  sources: string[];
  targets: string[];
  /** Each target's moves. A plan for 1,000 nodes can have 16,000, too many to search once a node. */
  incoming: Map<string, StoredPlan['view']['moves']>;
}

/** It goes under the name of the check that raised it, unless it has its own. */
export type Concern = Omit<Check, 'name'> & { name?: string };

export const isScanned = (plan: StoredPlan['view'], source: string): boolean =>
  plan.movers?.some(({ node, mover }) => node === source && mover === 'scan') ?? false;

/** Looks at nodes side by side. One that cannot be looked at fails `reachability`, whichever check asked. */
export async function checkEachNode(nodes: string[], look: (node: string) => Promise<Concern[]>): Promise<Concern[]> {
  const lookAt = (node: string) =>
    look(node).catch((error): Concern[] => [
      { name: 'reachability', verdict: 'fail', node, message: messageOf(error) },
    ]);
  return (await pMap(nodes, lookAt, { concurrency: NODES_AT_ONCE })).flat();
}
