import { randomBytes } from 'node:crypto';
import { resolveKeyMapping, type SlotTable } from '@slotwise/placement';
import { type CreateCluster, SlotwiseError } from '@slotwise/protocol';
import type { Inspection } from '../../redis/inspect.ts';
import { deleteUsers, listUsers } from '../../redis/users.ts';
import { isLight, offload } from '../planning/offload.ts';
import { chosenSlots } from '../planning/propose.ts';
import type { Core } from '../../publish/core.ts';
import { arm } from '../../publish/fence.ts';
import type { Cluster, PlacedNode } from '../../model/records.ts';
import { assertWellFormed, inspectNewcomers } from './admission.ts';
import { assertKeysInPlace } from './adoption.ts';
import { inBatches } from './batches.ts';
import { placeNodes, restated } from '../../model/layout.ts';

/** Makes a cluster. Keys that its nodes hold stay where they are, so each must already be on its slot's owner. */
export async function createCluster(core: Core, request: CreateCluster): Promise<Cluster> {
  const { name } = request;
  const assertNameFree = () => {
    if (core.publisher.has(name)) throw new SlotwiseError('cluster-exists', `A cluster named ${name} already exists.`);
  };
  assertWellFormed(request.nodes);
  const { draft, nodes, table } = await draftOf(request);

  // A scan can take minutes, in which other clusters must be able to admit nodes. So it runs outside the lock, and the
  // servers are inspected again after it. They are told apart by run_id, since a restart may bring other keys.
  const scanned = new Set<string>();
  for (;;) {
    const unscanned = await core.locks.admission(async () => {
      assertNameFree();
      const inspections = await inspectNewcomers(core, nodes);
      const due = nodes.flatMap((node, index) => {
        const { keys, runId } = inspections[index]!;
        return keys > 0 && !scanned.has(runId) ? { ...node, runId } : [];
      });
      if (due.length === 0) await found(core, draft, nodes, inspections);
      return due;
    });
    if (unscanned.length === 0) return core.publisher.cluster(name);
    await assertKeysInPlace(core, draft.keyMapping, table, unscanned);
    for (const { runId } of unscanned) scanned.add(runId);
  }
}

/** All that follows from the request alone. */
async function draftOf(request: CreateCluster): Promise<{ draft: Cluster; nodes: PlacedNode[]; table: SlotTable }> {
  const { name, purpose = 'store', strategy = { type: 'slots' }, minLiveNodes } = request;
  const keyMapping = resolveKeyMapping(request.keyMapping);
  const members = request.nodes.map((node, ordinal) => ({ ...node, weight: node.weight ?? 1, ordinal }));
  const moves = members.flatMap(({ id, slots }) => (slots?.trim() ? { slots, to: id } : []));
  const chosen = chosenSlots({ moves }, members);
  const question = { strategy, keyMapping, nodes: members.map(({ id, weight }) => ({ id, weight })) };
  const built = await offload('buildTable', question, { light: isLight(strategy, question.nodes) });
  const table = built.map((owner, slot) => chosen.get(slot) ?? owner);
  const draft: Cluster = {
    id: randomBytes(6).toString('hex'),
    name,
    purpose,
    keyMapping,
    strategy: chosen.size > 0 ? restated(strategy, keyMapping, table) : strategy,
    version: 0,
    password: randomBytes(24).toString('hex'),
    passwordVersion: 1,
    nodes: [],
    minLiveNodes,
    frozen: '',
    spares: [],
    holds: [],
    nextOrdinal: members.length,
    notes: [],
    createdAt: new Date().toISOString(),
  };
  return { draft, nodes: placeNodes(members, table), table };
}

/** Arms the nodes and publishes the first map, or leaves no user of ours on them. Needs the admission lock. */
async function found(core: Core, draft: Cluster, nodes: PlacedNode[], inspections: Inspection[]): Promise<void> {
  const notes = inspections.flatMap(({ otherDatabases }, index) =>
    otherDatabases.length === 0
      ? []
      : `Node ${nodes[index]!.id} has keys outside database 0, which Slotwise never touches: ${otherDatabases.join(', ')}.`,
  );
  try {
    const armed = await inBatches(nodes, async (node, index) =>
      arm(await core.admins.get(node), draft, node, inspections[index]!.runId),
    );
    core.publisher.found({ ...draft, version: 1, notes, nodes: armed });
  } catch (error) {
    await inBatches(nodes, (node) => disarm(core, node).catch(() => {}));
    throw error;
  }
  await inBatches(nodes, (node) => core.publisher.deliver(draft.name, [node]));
}

async function disarm(core: Core, node: PlacedNode): Promise<void> {
  const admin = await core.admins.get(node);
  await deleteUsers(admin, await listUsers(admin));
}
