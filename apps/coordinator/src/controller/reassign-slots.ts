import { decideHeirs, howToClearHeir, inheritWithoutKeys, orphanedSlots } from '../decide/reassign-slots.ts';
import type { Change } from '../model/change.ts';
import { nodeOf } from '../model/cluster.ts';
import type { Cluster, Hold } from '../model/records.ts';
import type { ClusterController } from './cluster-controller.ts';
import { onEachServer } from './each-server.ts';

interface Reassignment {
  dead: string[];
  reason: string;
  audit?: Change['audit'];
  /** Slots that go to the node which holds old keys of them, so that those keys are served again. */
  restored?(cluster: Cluster): Pick<Hold, 'node' | 'slots'>[];
  /** An operator has ordered the deletion of the keys that other nodes have of these slots. */
  discardsStrays?: boolean;
  /** Throws if the slots should stay after all. It is asked again as the map is committed. */
  assertAllowed(cluster: Cluster): void;
  /** What becomes of the dead nodes. `before` still shows their slots. */
  settle(after: Cluster, before: Cluster): Cluster;
}

/** Gives dead nodes' slots to living ones, without their keys. It cancels whatever task the cluster is running. */
export function reassignSlots(cluster: ClusterController, request: Reassignment): Promise<void> {
  request.assertAllowed(cluster.record);
  return cluster.tasks.run((signal) => reassignInTurn(cluster, request, signal), { preempt: `${request.reason}.` });
}

async function reassignInTurn(cluster: ClusterController, request: Reassignment, signal: AbortSignal): Promise<void> {
  const { tasks } = cluster.ports;
  const { cluster: record, table: current } = cluster.published;
  const { dead, reason, audit } = request;
  signal.throwIfAborted();
  request.assertAllowed(record);
  const living = cluster.liveNodes().filter(({ id }) => !dead.includes(id));
  const orphans = orphanedSlots(record, dead, living);
  const nodes = [...living, ...dead.map((id) => nodeOf(record, id))];
  const question = { strategy: record.strategy, nodes, current, dead };
  const inherited = orphans.size > 0 ? await tasks.inheritSlots(question) : current;
  const { table, heirs } = decideHeirs(record, { ...request, living, inherited, restored: request.restored?.(record) });
  await onEachServer(heirs, async ({ id, slots, inherits }) => {
    const way = howToClearHeir(cluster.record, id, { keys: cluster.loopOf(id).lastSeen?.keys, inherits });
    if (way === 'nothing' || (way === 'flush' && (await flush(cluster, id)))) return;
    await tasks.purgeSlots(cluster, id, slots, request.discardsStrays);
  });

  await cluster.fenceLiveNodes((latest) => {
    request.assertAllowed(latest);
    return { cluster: request.settle(inheritWithoutKeys(latest, table, dead), latest), reason, audit };
  });
}

/** Gives false if the node has no FLUSHDB. */
async function flush(cluster: ClusterController, node: string): Promise<boolean> {
  const count = await cluster.ports.tasks.flush(await cluster.createWorker(node), cluster.published.databases);
  if (count === undefined) return false;
  return cluster.report({ type: 'purged', node, count, reason: 'heir' });
}
