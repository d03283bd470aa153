// Making one of a node's replicas its primary. The former primary becomes a replica.
import { SlotwiseError } from '@slotwise/protocol';
import { serverOf, shownAddress } from '../model/address.ts';
import type { Change } from '../model/change.ts';
import { assertUpToDate, nodeOf, withNode, withPrimary } from '../model/cluster.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { withoutLinks } from '../model/replicas.ts';
import { nextPrimary } from './replace-primary.ts';
import { type Candidate, isReadyToServe, rankServers, type SuccessionContext } from './succession.ts';

const CAUSES = {
  failover: 'by a failover',
  switchover: 'by a switchover',
  restart: 'as it was furthest ahead after a restart',
  operator: "on an operator's word",
};

/** How many of a node's latest failovers are kept on record. */
export const FAILOVERS_KEPT = 3;

export function promote(
  cluster: Cluster,
  node: ClusterNode,
  { server, runId }: { server: Candidate['server']; runId: string | undefined },
  cause: keyof typeof CAUSES,
  now: number,
): Change {
  const { id, primary, replicas = [], failoverTimes = [] } = node;
  const former = { ...serverOf(primary), formerRunId: primary.runId };
  const reason = `Node ${id} is now ${shownAddress(server)}`;
  return {
    cluster: withNode(cluster, id, {
      ...withoutLinks({ replicas: [...replicas.filter(({ url }) => url !== server.url), former] }),
      primary: {
        ...nextPrimary(node, server, runId),
        isSuccessorWhole: cause === 'failover' || cause === 'switchover',
      },
      switchedFrom: cause === 'switchover' ? primary.runId : undefined,
      failedOverFromHang: node.failover?.isForHang,
      failoverTimes: cause === 'failover' ? [...failoverTimes, now].slice(-FAILOVERS_KEPT) : node.failoverTimes,
    }),
    reason,
    audit: { action: 'promoteReplica', detail: `${reason}, ${CAUSES[cause]}.` },
  };
}

export interface OrderContext extends SuccessionContext {
  isPrimaryUp: boolean;
  now: number;
}

function orderedServer(cluster: Cluster, node: ClusterNode, to: string | undefined, context: OrderContext): Candidate {
  const servers = [node.primary, ...(node.replicas ?? [])];
  if (servers.length === 1) throw new SlotwiseError('not-found', `Node ${node.id} has no replica.`);
  const named = servers.find((server) => shownAddress(server) === to);
  if (to !== undefined && !named) {
    throw new SlotwiseError(
      'not-found',
      `Node ${node.id} has no server ${to}. It has ${servers.map(shownAddress).join(', ')}.`,
    );
  }
  const losesNothing = !named || named === node.primary || isReadyToServe(cluster, node, named, context.stateOf(named));
  if (context.isPrimaryUp && losesNothing) {
    throw new SlotwiseError(
      'illegal-transition',
      `Node ${node.id} has a working primary. To change it with no loss, use: slotwise node switchover ${cluster.name} ${node.id}`,
    );
  }
  const chosen = rankServers(cluster, node, context).find(({ server }) => server === (named ?? server));
  if (chosen) return chosen;
  const who = to ? `${to} does not answer, or is` : `No server of node ${node.id} answers, or they are`;
  throw new SlotwiseError('node-unreachable', `${who} still loading data. Nothing was changed.`);
}

/** Promotes the server at the public address `to`, or else the best one, and gives up the writes that only others have. */
export function promoteOnOrder(cluster: Cluster, id: string, to: string | undefined, context: OrderContext): Change {
  assertUpToDate(cluster);
  const node = nodeOf(cluster, id);
  const chosen = orderedServer(cluster, node, to, context);
  // A cache must never serve old values, so it empties any server but a replica that was in sync.
  const { server } = chosen;
  const keepsKeys =
    cluster.purpose === 'store' ||
    (server !== node.primary && isReadyToServe(cluster, node, server, context.stateOf(server)));
  const runId = keepsKeys ? chosen.runId : undefined;
  const change: Change =
    server === node.primary
      ? {
          cluster: withPrimary(cluster, id, { runId: '', successor: runId, isSuccessorWhole: false }),
          reason: `Node ${id} goes on with the data of its restarted primary`,
        }
      : promote(cluster, node, { server, runId }, 'operator', context.now);
  return { ...change, cluster: withNode(change.cluster, id, { lossAcceptedAt: cluster.version + 1 }) };
}
