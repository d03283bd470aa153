import { type NodeInput, SlotwiseError } from '@slotwise/protocol';
import { parseAddress } from '../../model/address.ts';
import { addressOf } from '../../redis/admins.ts';
import { inspect, type Inspection } from '../../redis/inspect.ts';
import { assertMonitored, sentinelsOf } from '../../redis/sentinel.ts';
import type { Core } from '../../publish/core.ts';
import type { Cluster } from '../../model/records.ts';
import { inBatches } from './batches.ts';

/** Refuses ids that clash and addresses that cannot be read, before any server is asked. */
export function assertWellFormed(nodes: readonly NodeInput[], present: readonly { id: string }[] = []): void {
  const ids = new Set(present.map(({ id }) => id));
  for (const node of nodes) {
    if (ids.has(node.id)) throw new SlotwiseError('invalid-request', `The node id ${node.id} is already in use.`);
    ids.add(node.id);
    addressOf(node);
    if (node.sentinel) sentinelsOf(node.sentinel).forEach(addressOf);
    if (node.sentinel && node.advertise) {
      throw new SlotwiseError(
        'invalid-request',
        `Node ${node.id} cannot have both advertise and sentinel: clients use the address that the Sentinels announce.`,
      );
    }
    if (node.advertise && parseAddress(node.advertise, `node ${node.id} (advertise)`).password) {
      throw new SlotwiseError('invalid-request', `The advertised address of node ${node.id} may not hold a password.`);
    }
  }
}

/** Inspects servers that are to join `cluster`, or to make a new one, and throws unless each is fit, free and distinct. */
export async function inspectNewcomers(
  core: Core,
  nodes: readonly NodeInput[],
  cluster?: Cluster,
): Promise<Inspection[]> {
  const inspections = await inBatches(nodes, async (node) => inspect(await core.admins.get(node), cluster));
  const names = new Map(cluster?.nodes.map(({ runId, id }) => [runId, id]));
  const others = core.publisher.clusters().filter(({ id }) => id !== cluster?.id);
  const taken = new Map(others.flatMap(({ nodes, name }) => nodes.map(({ runId }) => [runId, name])));
  for (const [index, { runId }] of inspections.entries()) {
    const { id } = nodes[index]!;
    if (names.has(runId)) {
      throw new SlotwiseError(
        'node-duplicate',
        `Nodes ${names.get(runId)} and ${id} are one server (the same run_id).`,
      );
    }
    // Its copy of the map may have been flushed or evicted.
    if (taken.has(runId)) {
      throw new SlotwiseError('node-foreign', `Node ${id} belongs to another cluster, named ${taken.get(runId)}.`);
    }
    names.set(runId, id);
  }
  await Promise.all(nodes.map((node, index) => assertMonitored(core.admins, node, inspections[index]!.runId)));
  return inspections;
}

/** As `inspectNewcomers`, for a cluster that exists: keys on a newcomer would be overwritten, purged or stranded. */
export async function inspectAdditions(
  core: Core,
  nodes: readonly NodeInput[],
  cluster: Cluster,
): Promise<Inspection[]> {
  const inspections = await inspectNewcomers(core, nodes, cluster);
  for (const [index, { keys }] of inspections.entries()) {
    if (keys === 0) continue;
    throw new SlotwiseError(
      'node-not-empty',
      `Node ${nodes[index]!.id} already holds ${keys.toLocaleString('en')} keys, which were left untouched. Add an empty server, or make this one a cluster of its own.`,
    );
  }
  return inspections;
}
