import { parseSlots } from '@slotwise/placement';
import { SlotwiseError } from '@slotwise/protocol';
import { assertOurs, readMapHead } from '../../redis/stored-map.ts';
import { Worker } from '../../redis/worker.ts';
import type { Core } from '../../publish/core.ts';
import { assertUpToDate, nodeOf, withNode } from '../../publish/publisher.ts';

/** Opens a worker on a node, and throws unless it is still the server that the map names. Needs the data lock. */
export async function openWorker({ publisher, admins }: Core, name: string, nodeId: string): Promise<Worker> {
  assertUpToDate(publisher.cluster(name));
  const node = nodeOf(publisher.cluster(name), nodeId);
  assertOurs(nodeId, await readMapHead(await admins.get(node)), publisher.cluster(name));
  const worker = await Worker.open(() => admins.get(node), publisher.cluster(name).id);
  try {
    const { run_id, role } = await worker.connection.info('server', 'replication');
    if (run_id === node.runId && role === 'master') return worker;
    throw new SlotwiseError('node-unreachable', `Node ${nodeId} has restarted or changed role, and is not yet armed.`);
  } catch (error) {
    await worker.close();
    throw error;
  }
}

/** Deletes a node's keys of slots that it neither owns nor holds, and gives their number. Needs the data lock. */
export async function sweep(core: Core, name: string, nodeId: string): Promise<number> {
  const { cluster, table, mapper } = core.publisher.current(name);
  const held = new Set(cluster.holds.filter(({ node }) => node === nodeId).flatMap(({ slots }) => parseSlots(slots)));
  const worker = await openWorker(core, name, nodeId);
  try {
    const deleted = await worker.purge((key) => {
      const slot = mapper.slotOf(key);
      return table[slot] !== nodeId && !held.has(slot);
    });
    // After a failover meanwhile, it is another server that needs sweeping.
    if (nodeOf(core.publisher.cluster(name), nodeId).runId === nodeOf(cluster, nodeId).runId) {
      core.publisher.amend(name, (latest) => withNode(latest, nodeId, { needsSweep: undefined }));
    }
    return deleted;
  } finally {
    await worker.close();
  }
}
