import { randomBytes } from 'node:crypto';
import { formatSlots } from '@slotwise/placement';
import { type CatchUp, type ClusterMap, messageOf, type NodeInput, SlotwiseError, tableOf } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { advertisedAddress, primaryAddress, publicAddress, serverOf } from '../../model/address.ts';
import { clusterNodeOf, restated } from '../../model/layout.ts';
import { mapOf } from '../../model/map-document.ts';
import { Published } from '../../model/published.ts';
import type { Cluster, ClusterNode, Hold } from '../../model/records.ts';
import { withoutLinks } from '../../model/replicas.ts';
import { observerName } from '../../model/user-names.ts';
import type { Admins } from '../../redis/admins.ts';
import type { Connection } from '../../redis/connection.ts';
import { assertWellFormed } from '../../redis/newcomers.ts';
import { askSentinels } from '../../redis/sentinel.ts';
import { readMap } from '../../redis/stored-map.ts';
import { listUsers } from '../../redis/users.ts';
import { holdsAfterScan } from '../../decide/held-keys.ts';
import { countHeldKeys } from '../../movers/strays/find.ts';

/**
 * The new version skips ahead, because clients may hold maps that never reached a node and ignore versions up to those.
 */
const VERSIONS_SKIPPED = 100;
const LOST_PASSWORD_GRACE_MS = 300_000;

/** The map that one node holds, or the error that kept it from being read. */
interface NodeReport {
  node: NodeInput & Partial<Omit<ClusterNode, 'primary'>>;
  admin?: Connection;
  map?: ClusterMap;
  error?: string;
}

async function readNode(admins: Admins, cluster: Cluster, known: NodeReport['node']): Promise<NodeReport> {
  let node = known;
  try {
    if (node.sentinel) {
      const { url, epoch } = await askSentinels(admins, node, node.sentinel);
      node = { ...node, url, sentinelEpoch: epoch };
    }
    const admin = await admins.get(node);
    return { node, admin, map: await readMap(admin, cluster.id) };
  } catch (error) {
    return { node, error: messageOf(error) };
  }
}

/**
 * Builds the record's nodes from `map`. Credentials are sent only to addresses that an operator gave, never to one that
 * was read from a node.
 */
function nodesOf(
  map: ClusterMap,
  cluster: Cluster,
  reports: Map<string, NodeReport>,
  given: Set<string>,
): ClusterNode[] {
  let ordinal = cluster.nextOrdinal;
  const unknown: string[] = [];
  const nodes = map.nodes.flatMap(({ id, user, runId, slots, ...place }) => {
    const known = reports.get(id)?.node;
    const node =
      known &&
      clusterNodeOf(
        { ...known, weight: known.weight ?? 1, ordinal: known.ordinal ?? ordinal++, slots },
        { user, runId },
      );
    const isThere = node && (node.sentinel || given.has(id) || publicAddress(advertisedAddress(primaryAddress(node))) === publicAddress(place));
    if (isThere)
      return {
        ...node,
        needsSweep: undefined,
        lentSlots: undefined,
        ...withoutLinks({ replicas: node.replicas?.map(serverOf) }),
      };
    unknown.push(`${id} (${publicAddress(place)})`);
    return [];
  });
  if (unknown.length === 0) return nodes;
  throw new SlotwiseError(
    'invalid-request',
    `Map ${map.version} has nodes that this coordinator does not know. Give each in nodes, with its credentials: ${unknown.join(', ')}.`,
  );
}

/** Lists the reasons to suspect that a newer map than `map` exists. */
function doubtsAbout(map: ClusterMap | undefined, reports: Map<string, NodeReport>, versionSeen: number): string[] {
  if (!map)
    return ['No node carries a map of this cluster. If its servers now serve something else, delete it instead.'];
  return [
    ...map.nodes.flatMap(({ id }) => reports.get(id)?.error ?? []),
    ...(versionSeen > map.version ? [`Map ${versionSeen} was seen, and the newest on a node is ${map.version}.`] : []),
    ...(map.frozen ? [`Map ${map.version} has frozen slots, which may have been committed to another node.`] : []),
  ];
}

/** The record of past moves is lost, so every key on the wrong node is held until an operator decides about it. */
async function holdsOf(published: Published, { node, admin }: NodeReport): Promise<Hold[]> {
  const reason = 'These keys were here when the coordinator caught up with its nodes.';
  if (admin) return holdsAfterScan([], node.id, await countHeldKeys(published, admin), reason);
  const slots = published.table.flatMap((owner, slot) => (owner === node.id ? [] : slot));
  return slots.length > 0 ? [{ node: node.id, reason, slots: formatSlots(slots), keys: [] }] : [];
}

/**
 * If the password was rotated after the database's state, this makes a new one. The lost one works for a grace period.
 */
async function passwordsFor(map: ClusterMap, cluster: Cluster, admins: Connection[]): Promise<Partial<Cluster>> {
  if (map.passwordVersion === cluster.passwordVersion) return {};
  const users = (await Promise.all(admins.map(listUsers))).flat();
  const rules = new Set(users.flatMap(({ name, passwords }) => (name === observerName(cluster.id) ? passwords : [])));
  return {
    password: randomBytes(24).toString('hex'),
    passwordVersion: Math.max(map.passwordVersion, cluster.passwordVersion) + 1,
    otherPasswords: Array.from(rules, (rule) => ({
      rule,
      until: new Date(Date.now() + LOST_PASSWORD_GRACE_MS).toISOString(),
    })),
  };
}

/**
 * Implements `slotwise catch-up`: it rebuilds an outdated record from the newest map on the nodes. `clientsVersion` is
 * the newest version that an SDK reports.
 */
export async function recoverOutdated(
  controller: ClusterController,
  admins: Admins,
  request: CatchUp,
  clientsVersion: number,
): Promise<Cluster> {
  const given = request.nodes ?? [];
  assertWellFormed(given);
  if (!controller.record.outdated) return controller.record;

  const task = async () => {
    const cluster = controller.record;
    if (!cluster.outdated) return cluster;
    const present = cluster.nodes.map(({ primary, ...shard }) => ({ ...shard, ...serverOf(primary) }));
    const known = new Map<string, NodeReport['node']>([...cluster.spares, ...present].map((node) => [node.id, node]));
    for (const node of given) {
      const { ordinal, weight, zone } = known.get(node.id) ?? {};
      known.set(node.id, { ordinal, weight, zone, ...node });
    }
    const answers = await Promise.all(Array.from(known.values(), (node) => readNode(admins, cluster, node)));
    const reports = new Map(answers.map((report) => [report.node.id, report]));
    const newest = answers.flatMap(({ map }) => map ?? []).sort((a, b) => b.version - a.version)[0];
    const map = newest && newest.version >= cluster.version ? newest : mapOf(cluster);
    if (tableOf(map).includes(''))
      throw new SlotwiseError('node-unsupported', `Map ${map.version} on the nodes leaves slots without an owner.`);
    const nodes = nodesOf(map, cluster, reports, new Set(given.map(({ id }) => id)));
    const versionSeen = Math.max(cluster.outdated.version, clientsVersion);
    const doubts = doubtsAbout(newest && map, reports, versionSeen);
    if (doubts.length > 0 && !request.force) {
      throw new SlotwiseError(
        'confirmation-needed',
        `${doubts.slice(0, 5).join(' ')} To go on all the same, give force.`,
      );
    }

    const members = nodes.map(({ id }) => reports.get(id)!);
    const passwords = await passwordsFor(
      map,
      cluster,
      members.flatMap(({ admin }) => admin ?? []),
    );
    // The scan for strays is long, so this is applied again to the latest record, which may have new spares by then.
    const recovered = (latest: Cluster): Cluster => ({
      ...latest,
      ...passwords,
      version: Math.max(map.version, versionSeen) + VERSIONS_SKIPPED,
      outdated: undefined,
      freezes: [],
      leftovers: [],
      keyMapping: map.keyMapping,
      groupsVersion: map.version,
      trial: map.trial || undefined,
      strategy: restated(latest.strategy, latest.keyMapping, tableOf(map)),
      nodes: nodes.map((node) => ({ ...node, keysSeen: undefined, needsSweep: latest.purpose === 'cache' })),
      spares: latest.spares.filter(({ id }) => !nodes.some((node) => node.id === id)),
      nextOrdinal: Math.max(latest.nextOrdinal, ...nodes.map(({ ordinal }) => ordinal + 1)),
    });
    const published = new Published(recovered(cluster));
    const holding = cluster.purpose === 'store' ? members.map((member) => holdsOf(published, member)) : [];
    const holds = (await Promise.all(holding)).flat();
    const reason = `Caught up with map ${map.version} on the nodes`;
    await controller.commit((latest) => {
      if (latest.outdated!.version <= versionSeen) return { cluster: { ...recovered(latest), holds }, reason };
      throw new SlotwiseError('node-map-newer', `${latest.outdated!.reason} Another coordinator is still changing it.`);
    });
    await controller.reconcile(nodes.map(({ id }) => id));
    await controller.fenceLiveNodes((latest) => ({ cluster: latest, reason: 'New users after catching up' }));
    return controller.record;
  };
  return controller.tasks.run(task, { preempt: "The coordinator's database was out of date." });
}
