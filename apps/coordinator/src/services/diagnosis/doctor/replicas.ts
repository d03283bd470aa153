import type { Finding, NodeView } from '@slotwise/protocol';
import type { ClusterController } from '../../../controller/cluster-controller.ts';
import { hasLostKeysOf } from '../../../decide/replica-links.ts';
import { shownAddress } from '../../../model/address.ts';
import type { Cluster, ClusterNode } from '../../../model/records.ts';
import { acknowledgeOf } from '../../../model/replicas.ts';
import type { ClientReports } from '../client-reports.ts';
import { acknowledgeable } from './acknowledgements.ts';

/** Finds the reasons why a failover of this node could fail, or lose an acknowledged write. */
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

/** Finds a node's servers that a restart could wipe, and replicas that hold the last copy of its keys. */
export function restartFindings(cluster: ClusterController, node: ClusterNode): Finding[] {
  const { id } = node;
  const replicas = node.replicas?.map((replica) => cluster.replicaLoopOf(id, replica)) ?? [];
  if (replicas.length === 0) return [];
  const unsaved = [cluster.loopOf(id), ...replicas].filter(({ lastSeen }) => lastSeen?.cannotSave);
  const lastCopies = replicas.filter(
    ({ replica, lastSeen }) => !replica.link && lastSeen && hasLostKeysOf(node, lastSeen),
  );
  return [
    ...unsaved.map(({ address, lastSeen }): Finding => ({
      ...acknowledgeable('replicaof-at-start', shownAddress(address), lastSeen!.runId),
      severity: 'warning',
      title: `${shownAddress(address)} of node ${id} may restart as a replica of its own accord`,
      evidence:
        'It cannot rewrite its configuration file. If it starts with replicaof, it copies that server, even one that has restarted empty.',
      remedy: 'Take replicaof out of its configuration and its command line, and then acknowledge this finding.',
      node: id,
    })),
    ...lastCopies.map(({ address }): Finding => ({
      code: 'replica-has-lost-keys',
      severity: 'critical',
      title: `Replica ${shownAddress(address)} has keys that node ${id} has lost`,
      evidence: 'It is left detached, since a copy of the primary would wipe them.',
      remedy: `To go back to its keys, run REPLICAOF NO ONE on it, and then: slotwise node update ${cluster.name} ${id} --address ITS_URL --accept-data-of ${id}. Without --address, that keeps the primary's keys and wipes the replica.`,
      node: id,
    })),
  ];
}

/** An SDK of release 0.1.0 does not wait for replicas. */
export function nonWaitingClientFindings(cluster: Cluster, clients: ClientReports): Finding[] {
  if (!cluster.nodes.some(({ waitsForReplica }) => waitsForReplica)) return [];
  const old = clients.all(cluster, ({ waitsForReplicas }) => !waitsForReplicas);
  if (old.length === 0) return [];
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
