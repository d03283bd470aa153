import { isDeepStrictEqual } from 'node:util';
import {
  buildTable,
  type KeyMapping,
  parseSlots,
  resolveKeyMapping,
  withGroups,
  withSpread,
} from '@slotwise/placement';
import {
  type CallInput,
  type ClusterMap,
  type ClusterView,
  type NodeInput,
  type NodeView,
  type PlanRequest,
  tableOf,
  type UpdateNode,
} from '@slotwise/protocol';
import { counted } from '../format.ts';
import { idFromAddress, publicAddressOf } from '../option-values.ts';
import { strategyText } from '../views/cluster.ts';
import type { ClusterFile, FileNode } from './cluster-file.ts';
import { additionLines, replicaChanges, withPresentPrimary } from './replicas.ts';
import { routingOf } from './routing.ts';

export type NamedNode = FileNode & { id: string };

export interface Difference {
  /** One line for each change, beginning with +, - or ~. */
  changes: string[];
  /** Those of the cluster's own settings that differ. */
  settings?: CallInput<'updateCluster'>['body'];
  updates: { id: string; body: UpdateNode }[];
  /** They run one after the other, since a plan that changes the key mapping changes nothing else. */
  plans: PlanRequest[];
}

/** Gives every node an id: the file's, or else that of the present node at its address, or else its address. */
export function nameNodes(file: ClusterFile, cluster?: ClusterView): NamedNode[] {
  const present = new Map(cluster?.nodes.map((node) => [node.id, node]));
  const idAt = new Map(
    cluster?.nodes.flatMap((node) => [node, ...(node.replicas ?? [])].map(({ address }) => [address, node.id])),
  );
  return file.nodes.map((node) => {
    const id = node.id ?? idAt.get(node.address) ?? idFromAddress(node.url);
    return withPresentPrimary(file, { ...node, id }, present.get(id));
  });
}

export const inputOf = ({ slots, address, ...node }: NamedNode): NodeInput => node;

function sentinelText(sentinel: NodeInput['sentinel']): string | undefined {
  const source = sentinel?.passwordFrom ? ` (${sentinel.passwordFrom})` : '';
  return sentinel && `${sentinel.name} at ${sentinel.urls.map(publicAddressOf).sort().join(', ')}${source}`;
}

function assertFixedPartsAgree(file: ClusterFile, nodes: NamedNode[], cluster: ClusterView): void {
  const fixed = (field: string, now: string) =>
    file.input.refuse([field], `${field} is fixed when a cluster is made, and that of ${cluster.name} is ${now}.`);
  if (file.purpose && file.purpose !== cluster.purpose) throw fixed('purpose', cluster.purpose);
  const ruleOf = (mapping: KeyMapping) => withSpread(withGroups(mapping));
  if (file.keyMapping && !isDeepStrictEqual(ruleOf(resolveKeyMapping(file.keyMapping)), ruleOf(cluster.keyMapping))) {
    throw fixed('keyMapping', strategyText(ruleOf(cluster.keyMapping)));
  }
  const present = new Map(cluster.nodes.map((node) => [node.id, node]));
  const idAt = new Map(cluster.nodes.map(({ address, id }) => [address, id]));
  for (const [index, { id, address, zone }] of nodes.entries()) {
    const known = present.get(id);
    if (!known && idAt.has(address)) {
      throw file.input.refuse(
        ['nodes', index, 'id'],
        `${address} is node ${idAt.get(address)}, and an id cannot change.`,
      );
    }
    if (known && zone && zone !== known.zone) {
      throw file.input.refuse(
        ['nodes', index, 'zone'],
        `Node ${id} joined in ${known.zone ?? 'no zone'}, which is fixed.`,
      );
    }
  }
}

function updateOf(node: NamedNode, known: NodeView, hasOtherCredentials: boolean) {
  const body: UpdateNode = {};
  const changes: string[] = [];
  const differs = (field: string, now: string | undefined, wanted: string | undefined) =>
    now !== wanted && changes.push(`~ node ${node.id}: ${field} ${now ?? 'none'} → ${wanted ?? 'none'}`) > 0;
  // After a failover the file still names the former primary, and the Sentinels know better.
  if (!(node.sentinel && known.sentinel) && differs('address', known.address, node.address)) body.url = node.url;
  if (differs('advertise', publicAddressOf(known.advertise), publicAddressOf(node.advertise)))
    body.advertise = node.advertise || null;
  if (differs('passwordFrom', known.passwordFrom, node.passwordFrom)) body.passwordFrom = node.passwordFrom ?? null;
  if (differs('sentinel', sentinelText(known.sentinel), sentinelText(node.sentinel)))
    body.sentinel = node.sentinel ?? null;
  const ofReplicas = node.replicas ? replicaChanges(node.id, node.replicas, known) : [];
  if (ofReplicas.length > 0) body.replicas = node.replicas;
  changes.push(...ofReplicas);
  if (hasOtherCredentials) {
    changes.push(`~ node ${node.id}: new credentials`);
    const hasOwn = node.url.includes('@') || !node.replicas;
    Object.assign(
      body,
      hasOwn && { url: node.url },
      node.sentinel && { sentinel: node.sentinel },
      node.replicas && { replicas: node.replicas },
    );
  }
  return { id: node.id, body, changes };
}

const hasRanges = (strategy: ClusterFile['strategy']) => strategy?.type === 'range' && strategy.ranges !== undefined;

function followsStrategy(file: ClusterFile, nodes: NamedNode[], cluster: ClusterView, table: string[]): boolean {
  const { strategy } = file;
  if (!strategy) return true;
  if (!hasRanges(strategy) || !hasRanges(cluster.strategy)) {
    // The coordinator records what a table was last balanced by, and a file need not repeat that.
    const rule = ({ balanceBy, ...rest }: ClusterView['strategy']) => rest;
    return isDeepStrictEqual(rule(strategy), rule(cluster.strategy));
  }
  // The coordinator normalises a range table, so two are compared by where they put each slot.
  const wanted = file.input.checked(['strategy'], () =>
    buildTable({ strategy, nodes, keyMapping: cluster.keyMapping }),
  );
  const pinned = new Set(nodes.flatMap(({ slots = '' }) => parseSlots(slots)));
  return wanted.every((owner, slot) => owner === table[slot] || pinned.has(slot));
}

function planOf(file: ClusterFile, nodes: NamedNode[], cluster: ClusterView, map: ClusterMap) {
  const present = new Map(cluster.nodes.map((node) => [node.id, node]));
  const wanted = new Set(nodes.map(({ id }) => id));
  const table = tableOf(map);
  const added = nodes.filter(({ id }) => !present.has(id));
  const removed = cluster.nodes.filter(({ id }) => !wanted.has(id));
  const reweighed = nodes.filter(({ id, weight = 1 }) => present.has(id) && present.get(id)!.weight !== weight);
  const pinned = nodes.filter(({ slots }) => slots?.trim());
  const isNewRule = !followsStrategy(file, nodes, cluster, table);
  const changes = [
    ...added.flatMap(({ id, address, weight = 1, replicas }) => [
      `+ node ${id} at ${address}, weight ${weight}`,
      ...additionLines(id, replicas),
    ]),
    ...removed.map(({ id, address }) => `- node ${id} at ${address}`),
    ...reweighed.map(({ id, weight = 1 }) => `~ node ${id}: weight ${present.get(id)!.weight} → ${weight}`),
    ...(isNewRule ? [`~ strategy ${strategyText(cluster.strategy)} → ${strategyText(file.strategy!)}`] : []),
    ...pinned.flatMap(({ id, slots }) => {
      const elsewhere = parseSlots(slots!).filter((slot) => table[slot] !== id).length;
      return elsewhere === 0 ? [] : `~ node ${id}: gets ${counted(elsewhere, 'pinned slot')}`;
    }),
  ];
  const isSpare = ({ id, address, url, passwordFrom, replicas }: NamedNode) =>
    !replicas &&
    !url.includes('@') &&
    !passwordFrom &&
    cluster.spares.some((spare) => spare.id === id && spare.address === address);
  const spares = added.filter(isSpare);
  const some = <T>(items: T[]) => (items.length > 0 ? items : undefined);
  const weights = some([...reweighed, ...spares].map(({ id, weight = 1 }) => [id, weight] as const));
  const plan: PlanRequest = {
    addNodes: some(added.filter((node) => !spares.includes(node)).map(inputOf)),
    addSpares: some(spares.map(({ id }) => id)),
    removeNodes: some(removed.map(({ id }) => id)),
    weights: weights && Object.fromEntries(weights),
    // A range table that is not sent is edited to fit the nodes, and would then differ from the file.
    strategy: isNewRule || hasRanges(file.strategy) ? file.strategy : undefined,
    // Pin every listed slot, since the other changes could move one that is in place now.
    moves: some(pinned.map(({ id, slots }) => ({ slots: slots!, to: id }))),
  };
  return { changes, plan: changes.length > 0 ? plan : undefined };
}

/** Works out what it takes to make a cluster as its file says. A setting that the file leaves out stays as it is. */
export function differenceOf(
  file: ClusterFile,
  cluster: ClusterView,
  map: ClusterMap,
  withOtherCredentials: readonly string[],
): Difference {
  const nodes = nameNodes(file, cluster);
  assertFixedPartsAgree(file, nodes, cluster);
  const present = new Map(cluster.nodes.map((node) => [node.id, node]));
  const updates = nodes
    .filter(({ id }) => present.has(id))
    .map((node) => updateOf(node, present.get(node.id)!, withOtherCredentials.includes(node.id)))
    .filter(({ changes }) => changes.length > 0);
  const minLiveNodes = file.minLiveNodes === cluster.minLiveNodes ? undefined : file.minLiveNodes;
  const { changes, plan } = planOf(file, nodes, cluster, map);
  if (minLiveNodes) changes.push(`~ minLiveNodes ${cluster.minLiveNodes ?? 'default'} → ${minLiveNodes}`);
  const listed = (users: string[]) => [...new Set(users)].sort().join(', ') || 'none';
  const [trustedNow, trustedThen] = [cluster.trustedUsers, file.trustedUsers ?? cluster.trustedUsers].map(listed);
  const trustedUsers = trustedNow === trustedThen ? undefined : file.trustedUsers;
  if (trustedUsers) changes.push(`~ trustedUsers ${trustedNow} → ${trustedThen}`);
  const { changes: routingChanges, plannedMapping, ...routing } = routingOf(file, cluster, plan !== undefined);
  const acknowledge = file.acknowledge === cluster.acknowledge ? undefined : file.acknowledge;
  if (acknowledge) changes.push(`~ acknowledge ${cluster.acknowledge} → ${acknowledge}`);
  const settings = { acknowledge, minLiveNodes, trustedUsers, ...routing };
  return {
    changes: [...updates.flatMap((update) => update.changes), ...routingChanges, ...changes],
    settings: Object.values(settings).some((value) => value !== undefined) ? settings : undefined,
    updates,
    plans: [plannedMapping && { keyMapping: plannedMapping }, plan].filter((request) => request !== undefined),
  };
}
