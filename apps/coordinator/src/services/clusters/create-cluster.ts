import { randomBytes } from 'node:crypto';
import { databasesOf, resolveKeyMapping, type SlotTable } from '@slotwise/placement';
import type { Check, CreateCluster } from '@slotwise/protocol';
import pMap from 'p-map';
import { isQuick, runPlacement } from '../planning/placement-pool.ts';
import { chosenSlots } from '../planning/target-layout.ts';
import type { Controller } from '../../controller/controller.ts';
import { notesOnUnlisted } from '../../decide/adoption.ts';
import { assertTrialPossible } from '../../decide/routing.ts';
import type { Admins } from '../../redis/admins.ts';
import type { Cluster, ClusterNode, PlacedNode } from '../../model/records.ts';
import { assertWellFormed, type Newcomers } from '../../redis/newcomers.ts';
import { chooseDatabases, findDatabases } from '../adoption/databases.ts';
import { assertKeysInPlace } from '../adoption/misplaced-keys.ts';
import { keysIn } from '../../model/databases.ts';
import { placeNodes, restated } from '../../model/layout.ts';
import { firstSeal } from '../../decide/seal/seal-server.ts';
import { SERVERS_AT_ONCE } from '../../model/servers.ts';
import { readUseByOthers } from '../../redis/server-use.ts';
import { assertAccepted } from '../../decide/accepted-checks.ts';
import { checkReplicas } from '../../movers/checks/replicas.ts';

/**
 * Makes a cluster, and gives the warnings of its checks. Keys that its nodes hold stay where they are, so each must
 * already be on its slot's owner. A request without `spread` gets the databases that are in use.
 */
export async function createCluster(
  { controller, admins, newcomers }: { controller: Controller; admins: Admins; newcomers: Newcomers },
  request: CreateCluster,
  { fromSnapshots = false } = {},
): Promise<Check[]> {
  assertWellFormed(request.nodes);
  const { draft: requested, nodes, table } = await draftOf(request);
  if (requested.trial) assertTrialPossible(nodes);
  controller.assertNameFree(request.name);
  const inspections = await newcomers.inspect(nodes, undefined, databasesOf(requested.keyMapping));
  const found = await findDatabases(admins, nodes, inspections, requested.trustedUsers);
  const listing =
    fromSnapshots || request.keyMapping?.spread
      ? { keyMapping: requested.keyMapping, notes: notesOnUnlisted(requested.keyMapping, found) }
      : await chooseDatabases(admins, { ...requested, table }, nodes, found);
  const draft = { ...requested, keyMapping: listing.keyMapping };
  const checks = assertAccepted(await checkReplicas(admins, draft, nodes), request.accept);
  // A server that restarts during the scan may come back with other keys, and is then refused by its run_id.
  const inspected = nodes.map((node, index) => ({ ...node, runId: inspections[index]!.runId }));
  const populated = nodes.filter((_, index) => keysIn(found[index]!.databases, databasesOf(draft.keyMapping)) > 0);
  const withStrays = await assertKeysInPlace(admins, { ...draft, table }, populated, request.acceptStrays);
  const withSweep = (node: ClusterNode) => (withStrays.includes(node.id) ? { ...node, needsSweep: true } : node);
  // Servers that are adopted with their keys, or from twemproxy, give their present clients right answers until a slot moves.
  const isAdopted = !fromSnapshots && (populated.length > 0 || draft.keyMapping.type === 'twemproxy');
  const isSplitAnew = nodes.length > 1 && !isAdopted;
  const observe = (node: PlacedNode) => readUseByOthers(admins, node);
  const sealing = isSplitAnew
    ? firstSeal(draft, nodes, await pMap(nodes, observe, { concurrency: SERVERS_AT_ONCE }))
    : undefined;
  const notes = [...listing.notes, ...(sealing?.notes ?? [])];
  const seal = sealing?.seal ?? draft.seal;
  await controller.admission.admit(draft, inspected, (admitted) =>
    controller.create({ ...draft, version: 1, notes, seal, nodes: admitted.map(withSweep) }),
  );
  return checks;
}

/** Builds the record and its table from the request, without contacting any server. */
async function draftOf(request: CreateCluster): Promise<{ draft: Cluster; nodes: PlacedNode[]; table: SlotTable }> {
  const { name, purpose = 'store', strategy = { type: 'slots' }, minLiveNodes, trustedUsers } = request;
  const keyMapping = resolveKeyMapping(request.keyMapping);
  const members = request.nodes.map((node, ordinal) => ({ ...node, weight: node.weight ?? 1, ordinal }));
  const moves = members.flatMap(({ id, slots }) => (slots?.trim() ? { slots, to: id } : []));
  const chosen = chosenSlots({ moves }, members);
  const question = { strategy, keyMapping, nodes: members.map(({ id, weight }) => ({ id, weight })) };
  const built = await runPlacement('buildTable', question, { inline: isQuick(strategy, question.nodes) });
  const table = built.map((owner, slot) => chosen.get(slot) ?? owner);
  const draft: Cluster = {
    id: randomBytes(6).toString('hex'),
    name,
    purpose,
    keyMapping,
    trial: request.trial || undefined,
    strategy: chosen.size > 0 ? restated(strategy, keyMapping, table) : strategy,
    revision: 0,
    version: 0,
    password: randomBytes(24).toString('hex'),
    passwordVersion: 1,
    nodes: [],
    minLiveNodes,
    acknowledge: request.acknowledge,
    trustedUsers,
    seal: { state: 'open', servers: [] },
    rewrittenServers: [],
    freezes: [],
    tombstones: [],
    spares: [],
    holds: [],
    nextOrdinal: members.length,
    notes: [],
    createdAt: new Date().toISOString(),
  };
  return { draft, nodes: placeNodes(members, table), table };
}
