import type { Finding, NodeView } from '@slotwise/protocol';
import type { ClusterController } from '../../../controller/cluster-controller.ts';
import { FAILOVERS_KEPT } from '../../../decide/promotion.ts';
import { promoteCommand } from '../../../decide/succession.ts';
import { shownAddress } from '../../../model/address.ts';
import type { Cluster, ClusterNode } from '../../../model/records.ts';
import { acknowledgeOf } from '../../../model/replicas.ts';
import type { ClientReports } from '../client-reports.ts';
import { whyKeptDetached } from '../replica-states.ts';
import { acknowledgeable } from './acknowledgements.ts';
import { firstFew } from './wording.ts';

const REPEATED_WITHIN_MS = 3_600_000;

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
      severity: 'warning',
      title: `Node ${id} has a replica that Slotwise does not manage`,
      evidence: `Its primary has ${stats!.replicas} replicas. One that is not managed is denied PSYNC, so it copies everything whenever it connects. If the managed ones fall far behind, it can still confirm a write that a failover would lose.`,
      remedy:
        "Add that server to the node's replicas, or run REPLICAOF NO ONE on it and then have it replicate one of them.",
      node: id,
    });
  }
  return findings;
}

/** Finds the replicas that hold the last copy of some writes, and a node that keeps failing over. */
export function failoverFindings(cluster: ClusterController, node: ClusterNode): Finding[] {
  const { id, replicas = [], failoverTimes = [] } = node;
  const lastCopies = replicas.filter((replica) => whyKeptDetached(cluster, node, replica) === 'has-lost-writes');
  const findings = lastCopies.map((replica): Finding => {
    const address = shownAddress(replica);
    return {
      code: 'replica-has-lost-keys',
      severity: 'critical',
      title: `Replica ${address} has writes that node ${id} has lost`,
      evidence: 'It is left detached, since a copy of the primary would wipe them.',
      remedy: `Copy what you need from it. To keep the primary's keys and wipe the replica: slotwise node update ${cluster.name} ${id} --accept-data-of ${id}. To go back to the replica's keys instead: ${promoteCommand(cluster.record, node, address)}`,
      node: id,
      promote: address,
    };
  });
  const recent = failoverTimes.filter((at) => Date.now() - at < REPEATED_WITHIN_MS);
  if (recent.length < FAILOVERS_KEPT) return findings;
  const repeated: Finding = {
    ...acknowledgeable('repeated-failovers', id, String(recent.at(-1))),
    severity: 'warning',
    title: `Node ${id} keeps failing over`,
    evidence: `It failed over at ${recent.map((at) => new Date(at).toISOString()).join(', ')}.`,
    remedy:
      "Look in its servers' logs for crashes, and in SLOWLOG for a command that blocks them. If that is expected, raise SLOTWISE_DOWN_AFTER_MS.",
    node: id,
  };
  return [...findings, repeated];
}

/** Only a coordinator can promote a replica, or let one reconnect. */
export function standbyFindings({ nodes }: Cluster, coordinators: number): Finding[] {
  if (coordinators > 1 || !nodes.some(({ replicas }) => replicas)) return [];
  return [
    {
      ...acknowledgeable('no-standby'),
      severity: 'info',
      title: 'The replicas depend on a single coordinator',
      evidence:
        'While it is down, no primary is replaced and a replica whose connection breaks stays cut off. Writes that wait for that replica then time out.',
      remedy: 'Run a second coordinator on one PostgreSQL database, with --database.',
    },
  ];
}

/** An SDK or a proxy of release 0.2.0 does not count its writes. */
export function oldClientFindings(cluster: Cluster, clients: ClientReports): Finding[] {
  if (!cluster.nodes.some(({ countsWrites }) => countsWrites)) return [];
  const names = clients.all(cluster, (each) => !each.countsWrites).map(({ name, address }) => `${name} at ${address}`);
  if (names.length === 0) return [];
  return [
    {
      code: 'client-does-not-count',
      severity: 'warning',
      title: 'Some SDKs do not count their writes',
      evidence: `If all servers of a node restart, nothing tells which has the last writes of ${firstFew(names)}.`,
      remedy: 'Upgrade @slotwise/client in those services, or the proxy.',
    },
  ];
}
