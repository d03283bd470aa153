import { SlotwiseError } from '@slotwise/protocol';
import pLimit from 'p-limit';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { assertUpToDate } from '../../model/cluster.ts';
import { inProgress } from '../../model/migration-states.ts';
import type { Admins } from '../../redis/admins.ts';
import { Worker } from '../../redis/worker.ts';

const SCANS_AT_ONCE = 4;
const scansOf = new WeakMap<ClusterController, number>();
const NODES_AT_ONCE = 4;

export type Workers = (node: string) => Promise<Worker>;

/** Works on each node as the cluster's task. A migration's copies would all look like strays, so none may be under way. */
export async function eachNode<T>(
  controller: ClusterController,
  admins: Admins,
  work: (node: string, workers: Workers) => Promise<T>,
  prepare?: () => Promise<void>,
): Promise<T[]> {
  assertUpToDate(controller.record);
  const active = controller.migration;
  if (active?.startedAt) throw inProgress(active);
  const scan = async (signal: AbortSignal) => {
    signal.throwIfAborted();
    await prepare?.();
    const opened = new Map<string, Promise<Worker>>();
    const workers: Workers = async (node) => {
      signal.throwIfAborted();
      if (!opened.has(node))
        opened.set(
          node,
          controller.createWorker(node).then((login) => Worker.open(admins, login)),
        );
      return opened.get(node)!;
    };
    const eachWorker = (act: (worker: Worker) => unknown) =>
      Promise.allSettled(Array.from(opened.values(), async (worker) => act(await worker)));
    signal.addEventListener('abort', () => void eachWorker((worker) => worker.disconnect()));
    const limit = pLimit(NODES_AT_ONCE);
    const working = controller.record.nodes.map(({ id }) => limit(work, id, workers));
    await Promise.allSettled(working);
    await eachWorker((worker) => worker.close());
    signal.throwIfAborted();
    return Promise.all(working);
  };
  const count = (change: number) => scansOf.set(controller, (scansOf.get(controller) ?? 0) + change);
  if (scansOf.get(controller) === SCANS_AT_ONCE) {
    throw new SlotwiseError(
      'too-many-requests',
      `${SCANS_AT_ONCE} checks or repairs of ${controller.name} are under way already.`,
    );
  }
  count(1);
  return controller.tasks.run(scan).finally(() => count(-1));
}
