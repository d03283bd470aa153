import { formatSlots } from '@slotwise/placement';
import { type CatchUp, type ClusterMap, messageOf, type NodeInput, SlotwiseError, tableOf } from '@slotwise/protocol';
import { assertWellFormed } from '../services/clusters/admission.ts';
import { restated } from '../model/layout.ts';
import { publicAddress } from '../model/address.ts';
import type { Connection } from '../redis/connection.ts';
import { askSentinels } from '../redis/sentinel.ts';
import { readMap } from '../redis/stored-map.ts';
import { createObserver, listUsers, observerName } from '../redis/users.ts';
import type { Core } from '../publish/core.ts';
import { mapNodeOf, mapOf } from '../publish/map-document.ts';
import { Published } from '../publish/publisher.ts';
import type { Cluster, ClusterNode, Hold } from '../model/records.ts';
import { type Context, takeOver } from './context.ts';
import { fenceAll } from './fence-all.ts';
import { newPassword, secondsAhead } from './passwords.ts';
import { holdsOfStrays } from '../services/strays/find.ts';

/** Clients may have heard of maps that never reached a node, and would ignore a new one with the same number. */
const VERSIONS_SKIPPED = 100;
const LOST_PASSWORD_GRACE_SECONDS = 300;

interface Witness {
  node: NodeInput & Partial<ClusterNode>;
  admin?: Connection;
  map?: ClusterMap;
  error?: string;
}

async function question({ admins }: Core, cluster: Cluster, known: Witness['node']): Promise<Witness> {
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

/** The nodes of `map`. Credentials go only to addresses that an operator gave, never to one read from a node. */
function nodesOf(
  map: ClusterMap,
  cluster: Cluster,
  witnesses: Map<string, Witness>,
  given: Set<string>,
): ClusterNode[] {
  let ordinal = cluster.nextOrdinal;
  const unknown: string[] = [];
  const nodes = map.nodes.flatMap(({ id, user, runId, slots, ...place }) => {
    const known = witnesses.get(id)?.node;
    const node = known && { weight: 1, ...known, ordinal: known.ordinal ?? ordinal++, user, runId, slots };
    const isThere = node && (node.sentinel || given.has(id) || publicAddress(mapNodeOf(node)) === publicAddress(place));
    if (isThere) return { ...node, weight: node.weight ?? 1, needsSweep: undefined, lentSlots: undefined };
    unknown.push(`${id} (${publicAddress(place)})`);
    return [];
  });
  if (unknown.length === 0) return nodes;
  throw new SlotwiseError(
    'invalid-request',
    `Map ${map.version} has nodes that this file does not know. Give each in nodes, with its credentials: ${unknown.join(', ')}.`,
  );
}

/** Why a later map than `map` may exist. */
function doubtsAbout(map: ClusterMap | undefined, witnesses: Map<string, Witness>, versionSeen: number): string[] {
  if (!map)
    return ['No node carries a map of this cluster. If its servers now serve something else, delete it instead.'];
  return [
    ...map.nodes.flatMap(({ id }) => witnesses.get(id)?.error ?? []),
    ...(versionSeen > map.version ? [`Map ${versionSeen} was seen, and the newest on a node is ${map.version}.`] : []),
    ...(map.frozen ? [`Map ${map.version} has frozen slots, which may have been committed to another node.`] : []),
  ];
}

/** Nobody knows any longer why a key is where it is, so every stray is held for an operator's word. */
async function holdsOf(published: Published, { node, admin }: Witness): Promise<Hold[]> {
  const reason = 'These keys were here when the coordinator caught up with its nodes.';
  if (admin) return holdsOfStrays(published, admin, reason);
  const slots = published.table.flatMap((owner, slot) => (owner === node.id ? [] : slot));
  return slots.length > 0 ? [{ node: node.id, reason, slots: formatSlots(slots), keys: [] }] : [];
}

/** The password was rotated after the file was saved. Clients keep the lost one working while they fetch a new one. */
async function passwordsFor(map: ClusterMap, cluster: Cluster, admins: Connection[]): Promise<Partial<Cluster>> {
  if (map.passwordVersion === cluster.passwordVersion) return {};
  const users = (await Promise.all(admins.map(listUsers))).flat();
  const rules = new Set(users.flatMap(({ name, passwords }) => (name === observerName(cluster.id) ? passwords : [])));
  return {
    password: newPassword(),
    passwordVersion: Math.max(map.passwordVersion, cluster.passwordVersion) + 1,
    otherPasswords: Array.from(rules, (rule) => ({ rule, until: secondsAhead(LOST_PASSWORD_GRACE_SECONDS) })),
  };
}

/** Takes the newest map on the nodes for the truth. `clientsVersion` is the newest that an SDK reports. */
export async function catchUp(
  context: Context,
  name: string,
  request: CatchUp,
  clientsVersion: number,
): Promise<Cluster> {
  const { core } = context;
  const { publisher } = core;
  const given = request.nodes ?? [];
  assertWellFormed(given);
  if (!publisher.cluster(name).outdated) return publisher.cluster(name);

  return takeOver(context, name, "The coordinator's file was out of date.", async () => {
    const cluster = publisher.cluster(name);
    if (!cluster.outdated) return cluster;
    const known = new Map<string, Witness['node']>(
      [...cluster.spares, ...cluster.nodes].map((node) => [node.id, node]),
    );
    for (const node of given) {
      const { ordinal, weight, zone } = known.get(node.id) ?? {};
      known.set(node.id, { ordinal, weight, zone, ...node });
    }
    const answers = await Promise.all(Array.from(known.values(), (node) => question(core, cluster, node)));
    const witnesses = new Map(answers.map((witness) => [witness.node.id, witness]));
    const newest = answers.flatMap(({ map }) => map ?? []).sort((a, b) => b.version - a.version)[0];
    const map = newest && newest.version >= cluster.version ? newest : mapOf(cluster);
    if (tableOf(map).includes(''))
      throw new SlotwiseError('node-unsupported', `Map ${map.version} on the nodes leaves slots without an owner.`);
    const nodes = nodesOf(map, cluster, witnesses, new Set(given.map(({ id }) => id)));
    const versionSeen = Math.max(cluster.outdated.version, clientsVersion);
    const doubts = doubtsAbout(newest && map, witnesses, versionSeen);
    if (doubts.length > 0 && !request.force) {
      throw new SlotwiseError(
        'confirmation-needed',
        `${doubts.slice(0, 5).join(' ')} To go on all the same, give force.`,
      );
    }

    const members = nodes.map(({ id }) => witnesses.get(id)!);
    const admins = members.flatMap(({ admin }) => admin ?? []);
    const caughtUp: Cluster = {
      ...cluster,
      ...(await passwordsFor(map, cluster, admins)),
      version: Math.max(map.version, versionSeen) + VERSIONS_SKIPPED,
      outdated: undefined,
      frozen: '',
      strategy: restated(cluster.strategy, cluster.keyMapping, tableOf(map)),
      nodes: nodes.map((node) => ({ ...node, needsSweep: cluster.purpose === 'cache' })),
      spares: cluster.spares.filter(({ id }) => !nodes.some((node) => node.id === id)),
      nextOrdinal: Math.max(cluster.nextOrdinal, ...nodes.map(({ ordinal }) => ordinal + 1)),
    };
    const published = new Published(caughtUp);
    const holding = cluster.purpose === 'store' ? members.map((member) => holdsOf(published, member)) : [];
    const holds = (await Promise.all(holding)).flat();
    await Promise.all(admins.map((admin) => createObserver(admin, caughtUp)));
    const reachable = nodes.filter(({ id }) => witnesses.get(id)!.admin);
    await fenceAll(core, name, reachable, `Caught up with map ${map.version} on the nodes`, () => ({
      ...caughtUp,
      holds,
    }));
    return publisher.cluster(name);
  });
}
