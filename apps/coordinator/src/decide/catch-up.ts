// Rebuilding an outdated record from the newest map on its nodes.
import { type CatchUp, type ClusterMap, type NodeInput, SlotwiseError, tableOf } from '@slotwise/protocol';
import { advertisedAddress, publicAddress } from '../model/address.ts';
import type { Transition } from '../model/change.ts';
import { clusterNodeOf, placedNodeOf, restated } from '../model/layout.ts';
import { mapOf } from '../model/map-document.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { withoutLinks } from '../model/replicas.ts';
import type { ObservedUser } from '../model/servers.ts';
import { observerName } from '../model/user-names.ts';

/** The new version skips ahead, because clients may have maps that never reached a node and ignore versions up to those. */
const VERSIONS_SKIPPED = 100;
const LOST_PASSWORD_GRACE_MS = 300_000;
const DOUBTS_NAMED = 5;

/** The map that one node has, or the error that kept it from being read. */
export interface NodeReport {
  /** With the URL that its Sentinels name, if it has any. */
  node: NodeInput;
  sentinelEpoch?: number;
  map?: ClusterMap;
  error?: string;
}

export interface Recovery {
  map: ClusterMap;
  nodes: ClusterNode[];
  /** The newest version that any node or client is known to have had. */
  versionSeen: number;
}

/** Credentials are sent only to addresses that an operator gave, now or earlier, and never to one that a map names. */
export function nodesToAsk({ spares, nodes }: Cluster, given: NodeInput[]): NodeInput[] {
  const known = new Map([...spares, ...nodes.map(placedNodeOf)].map((node) => [node.id, node]));
  for (const node of given) {
    const { weight, zone } = known.get(node.id) ?? {};
    known.set(node.id, { weight, zone, ...node });
  }
  return [...known.values()];
}

/** Gives the map's nodes their credentials. Throws if the map has one at an address that no operator has given. */
function nodesOf(map: ClusterMap, cluster: Cluster, reports: NodeReport[], given: NodeInput[]): ClusterNode[] {
  let nextOrdinal = cluster.nextOrdinal;
  const unknown: string[] = [];
  const nodes = map.nodes.flatMap(({ id, user, runId, slots, ...place }) => {
    const { node, sentinelEpoch } = reports.find((report) => report.node.id === id) ?? {};
    const isGiven = given.some((each) => each.id === id);
    if (!node || !(node.sentinel || isGiven || publicAddress(advertisedAddress(node)) === publicAddress(place))) {
      unknown.push(`${id} (${publicAddress(place)})`);
      return [];
    }
    const stored = cluster.nodes.find((each) => each.id === id);
    const placed = { ...node, weight: node.weight ?? 1, ordinal: stored?.ordinal ?? nextOrdinal++, slots };
    return {
      ...(!isGiven && stored),
      ...clusterNodeOf(placed, { user, runId }),
      ...withoutLinks(node),
      ...(sentinelEpoch !== undefined && { sentinelEpoch }),
      needsSweep: cluster.purpose === 'cache',
      lentSlots: undefined,
      keysSeen: undefined,
    };
  });
  if (unknown.length === 0) return nodes;
  throw new SlotwiseError(
    'invalid-request',
    `Map ${map.version} has nodes that this coordinator does not know. Give each in nodes, with its credentials: ${unknown.join(', ')}.`,
  );
}

/** The reasons to suspect that a newer map exists. */
function doubtsAbout({ map, versionSeen }: Recovery, reports: NodeReport[]): string[] {
  if (!reports.some((report) => report.map))
    return ['No node carries a map of this cluster. If its servers now serve something else, delete it instead.'];
  return [
    ...map.nodes.flatMap(({ id }) => reports.find(({ node }) => node.id === id)?.error ?? []),
    ...(versionSeen > map.version ? [`Map ${versionSeen} was seen, and the newest on a node is ${map.version}.`] : []),
    ...(map.frozen ? [`Map ${map.version} has frozen slots, which may have been committed to another node.`] : []),
  ];
}

/** Chooses the map to go on from. Throws if a newer one may exist, unless the request has `force`. */
export function decideRecovery(
  cluster: Cluster,
  request: CatchUp,
  reports: NodeReport[],
  clientsVersion: number,
): Recovery {
  const [newest] = reports.flatMap(({ map }) => map ?? []).sort((a, b) => b.version - a.version);
  const map = newest && newest.version >= cluster.version ? newest : mapOf(cluster);
  if (tableOf(map).includes(''))
    throw new SlotwiseError('node-unsupported', `Map ${map.version} on the nodes leaves slots without an owner.`);
  const nodes = nodesOf(map, cluster, reports, request.nodes ?? []);
  const recovery = { map, nodes, versionSeen: Math.max(cluster.outdated!.version, clientsVersion) };
  const doubts = doubtsAbout(recovery, reports).slice(0, DOUBTS_NAMED);
  if (doubts.length === 0 || request.force) return recovery;
  throw new SlotwiseError('confirmation-needed', `${doubts.join(' ')} To go on all the same, {needs}.`, {
    needs: { field: 'force' },
  });
}

/** A rotation that the database missed has left a password that only clients know. It works on for a grace period. */
export function replaceLostPassword(
  cluster: Cluster,
  map: ClusterMap,
  users: ObservedUser[],
  password: string,
  now: number,
): Partial<Cluster> {
  const rules = new Set(users.flatMap(({ name, passwords }) => (name === observerName(cluster.id) ? passwords : [])));
  const until = new Date(now + LOST_PASSWORD_GRACE_MS).toISOString();
  return {
    password,
    passwordVersion: Math.max(map.passwordVersion, cluster.passwordVersion) + 1,
    otherPasswords: Array.from(rules, (rule) => ({ rule, until })),
  };
}

export const recovered = (cluster: Cluster, { map, nodes, versionSeen }: Recovery): Cluster => ({
  ...cluster,
  version: Math.max(map.version, versionSeen) + VERSIONS_SKIPPED,
  outdated: undefined,
  freezes: [],
  leftovers: [],
  holds: [],
  keyMapping: map.keyMapping,
  groupsVersion: map.version,
  trial: map.trial || undefined,
  strategy: restated(cluster.strategy, cluster.keyMapping, tableOf(map)),
  nodes,
  spares: cluster.spares.filter(({ id }) => !nodes.some((node) => node.id === id)),
  nextOrdinal: Math.max(cluster.nextOrdinal, ...nodes.map(({ ordinal }) => ordinal + 1)),
});

/** `found` has the passwords and the held keys that were read since. Throws if a still newer map was seen meanwhile. */
export const catchUp =
  (recovery: Recovery, found: Partial<Cluster>): Transition =>
  (cluster) => {
    const { version, reason } = cluster.outdated!;
    if (version > recovery.versionSeen)
      throw new SlotwiseError('node-map-newer', `${reason} Another coordinator is still changing it.`);
    return {
      cluster: { ...recovered(cluster, recovery), ...found },
      reason: `Caught up with map ${recovery.map.version} on the nodes`,
    };
  };
