import { randomBytes } from 'node:crypto';
import { buildTable, createKeyMapper, resolveKeyMapping, type SlotTable } from '@slotwise/placement';
import { type CreateCluster, keyText, RESERVED_PREFIX, SlotwiseError } from '@slotwise/protocol';
import type { NodeRef } from '../nodes/admins.ts';
import { isReserved, scanKeys } from '../nodes/scan.ts';
import { OUR_KEYS } from '../nodes/stored-map.ts';
import { deleteUsers, listUsers } from '../nodes/users.ts';
import type { Core } from '../publish/core.ts';
import { arm } from '../publish/fence.ts';
import type { Cluster } from '../store/records.ts';
import { assertWellFormed, inspectNewcomers } from './admission.ts';
import { placeNodes } from './layout.ts';

/** Makes a cluster. Keys that its nodes hold stay where they are, so each must already be on its slot's owner. */
export async function createCluster(core: Core, request: CreateCluster): Promise<Cluster> {
  const { name, purpose = 'store', strategy = { type: 'slots' } } = request;
  assertWellFormed(request.nodes);
  const keyMapping = resolveKeyMapping(request.keyMapping);
  const members = request.nodes.map((node, ordinal) => ({ ...node, weight: node.weight ?? 1, ordinal }));
  const table = buildTable({ strategy, nodes: members, keyMapping });

  return core.locks.admission(async () => {
    if (core.publisher.has(name)) throw new SlotwiseError('cluster-exists', `A cluster named ${name} already exists.`);
    const inspections = await inspectNewcomers(core, members);
    const draft: Cluster = {
      id: randomBytes(6).toString('hex'),
      name,
      purpose,
      keyMapping,
      strategy,
      version: 0,
      password: randomBytes(24).toString('hex'),
      passwordVersion: 1,
      nodes: [],
      minLiveNodes: request.minLiveNodes,
      frozen: '',
      spares: [],
      holds: [],
      nextOrdinal: members.length,
      notes: inspections.flatMap(({ otherDatabases }, index) =>
        otherDatabases.length === 0
          ? []
          : `Node ${members[index]!.id} has keys outside database 0, which Slotwise never touches: ${otherDatabases.join(', ')}.`,
      ),
      createdAt: new Date().toISOString(),
    };
    const populated = members.filter((_, index) => inspections[index]!.keys > 0);
    await assertKeysInPlace(core, draft, table, populated);

    const arming = placeNodes(members, table).map(async (node, index) =>
      arm(await core.admins.get(node), draft, node, inspections[index]!.runId),
    );
    try {
      core.publisher.found({ ...draft, version: 1, nodes: await Promise.all(arming) });
    } catch (error) {
      await Promise.allSettled(arming);
      await Promise.allSettled(members.map((node) => disarm(core, node)));
      throw error;
    }
    await core.publisher.deliver(name, members);
    return core.publisher.cluster(name);
  });
}

async function disarm(core: Core, node: NodeRef): Promise<void> {
  const admin = await core.admins.get(node);
  await deleteUsers(admin, await listUsers(admin));
}

async function assertKeysInPlace(core: Core, cluster: Cluster, table: SlotTable, nodes: NodeRef[]): Promise<void> {
  const mapper = createKeyMapper(cluster.keyMapping);
  const complaints = await Promise.all(
    nodes.map(async (node) => {
      let misplaced = 0;
      let example = '';
      for await (const page of scanKeys(await core.admins.get(node))) {
        for (const key of page) {
          if (!isReserved(key)) {
            if (table[mapper.slotOf(key)] !== node.id && misplaced++ === 0) example = keyText(key);
          } else if (!OUR_KEYS.includes(key.toString())) {
            throw new SlotwiseError(
              'node-not-empty',
              `Node ${node.id} holds the key ${keyText(key)}, but names that begin with ${RESERVED_PREFIX} are reserved. Rename it first.`,
            );
          }
        }
      }
      return misplaced === 0 ? [] : `${misplaced.toLocaleString('en')} on ${node.id} (such as ${example})`;
    }),
  );
  if (complaints.flat().length === 0) return;
  throw new SlotwiseError(
    'node-not-empty',
    `Some keys are not on the node that this table gives them: ${complaints.flat().join(', ')}. Nothing was changed. ` +
      'To split a populated server, make it a cluster of one node, then add the others.',
  );
}
