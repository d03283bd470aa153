import type { Finding, NodeView } from '@slotwise/protocol';
import type { Cluster } from '../../../model/records.ts';
import { acknowledgeOf } from '../../../model/replicas.ts';

/** What stands between a node's managed replicas and a failover that loses no acknowledged write. */
export function replicaFindings(cluster: Cluster, node: NodeView): Finding[] {
  const { id, replicas = [], waitsForReplica, stats } = node;
  const findings: Finding[] = replicas
    .filter(({ status }) => status === 'down')
    .map(({ address, error = '' }) => ({
      code: 'replica-down',
      severity: 'warning',
      title: `Replica ${address} of node ${id} is down`,
      evidence: error,
      remedy: "Bring it back, and it is attached again. If it is gone for good, take it off the node's replicas.",
      node: id,
    }));
  if (replicas.length === 0 || node.status === 'down') return findings;

  const wantsWait = acknowledgeOf(cluster) === 'replicated';
  if (!replicas.some(({ state }) => state === 'in-sync') || (wantsWait && !waitsForReplica)) {
    findings.push({
      code: 'no-replica-in-sync',
      severity: wantsWait ? 'critical' : 'warning',
      title: `Node ${id} has no replica in sync`,
      evidence: `${waitsForReplica ? 'Its' : 'Its writes are acknowledged by the primary alone, and its'} primary cannot be replaced if it fails. ${replicas.map(({ address, state }) => `${address} is ${state}`).join(', ')}.`,
      remedy:
        'Wait for a replica to finish its copy, bring one back, or add one. Its own log says why it cannot connect.',
      node: id,
    });
  }
  const unknown = (stats?.replicas ?? 0) - replicas.filter(({ state }) => state !== 'detached').length;
  if (wantsWait && unknown > 0) {
    findings.push({
      code: 'foreign-replica',
      severity: 'critical',
      title: `Node ${id} has a replica that Slotwise does not manage`,
      evidence: `Its primary has ${stats!.replicas} replicas. Any of them can acknowledge a write, which a failover to another would then lose.`,
      remedy: "Add that server to the node's replicas, or have it replicate one of them instead.",
      node: id,
    });
  }
  return findings;
}

/** An SDK of release 0.1.0 does not wait for replicas. */
export function impatientClientFindings(
  cluster: Cluster,
  clients: { name: string; address: string; waitsForReplicas?: boolean }[],
): Finding[] {
  const old = clients.filter(({ waitsForReplicas }) => !waitsForReplicas);
  if (old.length === 0 || !cluster.nodes.some(({ waitsForReplica }) => waitsForReplica)) return [];
  return [
    {
      code: 'client-does-not-wait',
      severity: 'critical',
      title: 'Some SDKs do not wait for a replica',
      evidence: `A failover can lose writes that were acknowledged to ${old
        .slice(0, 5)
        .map(({ name, address }) => `${name} at ${address}`)
        .join(', ')}.`,
      remedy: 'Upgrade @slotwise/client in those services.',
    },
  ];
}
