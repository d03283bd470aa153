import type { SweepPort } from '../../controller/task-ports.ts';
import type { DeletionReason } from '../../decide/stray-deletion.ts';
import { nodeOf } from '../../model/cluster.ts';
import type { Admins } from '../../redis/admins.ts';
import { type Pace, Worker } from '../../redis/worker.ts';
import { type SettleOptions, type SettleResult, settleStrays, type WorkerOf } from './settle.ts';

export interface SweepOptions extends SettleOptions {
  pace?: Pace;
  /** Why keys are held that were not before, where more is known than that nothing allows their deletion. */
  reason?: () => string | undefined;
}

/** Settles a node's strays, audits what was deleted and records what is held. Run it within the cluster's task. */
export async function sweep(
  port: SweepPort,
  workerOf: WorkerOf,
  node: string,
  { pace, reason, ...options }: SweepOptions = {},
): Promise<SettleResult & { deleted: number }> {
  const { runId } = nodeOf(port.published.cluster, node).primary;
  let deleted = 0;
  const onPurge = async (count: number, why: DeletionReason) => {
    deleted += count;
    await port.report({ type: 'purged', node, count, reason: why });
  };
  const result = await settleStrays({ published: () => port.published, workerOf, onPurge, pace }, node, options);
  // The node's key count has fallen, which must not be taken for a loss if it restarts now.
  if (deleted > 0) await port.reconcile([node]);
  await port.report({ type: 'swept', settlement: result, runId, reason: reason?.() });
  return { ...result, deleted };
}

/** Opens workers as `work` asks for them, and closes them when it has ended. `signal` fails whatever they are doing. */
export async function withWorkers<T>(
  port: SweepPort,
  admins: Admins,
  signal: AbortSignal | undefined,
  work: (workerOf: WorkerOf) => Promise<T>,
): Promise<T> {
  const opened = new Map<string, Promise<Worker>>();
  const workerOf: WorkerOf = async (node) => {
    signal?.throwIfAborted();
    if (!opened.has(node))
      opened.set(
        node,
        port.createWorker(node).then((login) => Worker.open(admins, login)),
      );
    return opened.get(node)!;
  };
  const eachWorker = (act: (worker: Worker) => unknown) =>
    Promise.allSettled(Array.from(opened.values(), async (worker) => act(await worker)));
  const disconnect = () => void eachWorker((worker) => worker.disconnect());
  signal?.addEventListener('abort', disconnect);
  try {
    return await work(workerOf);
  } finally {
    signal?.removeEventListener('abort', disconnect);
    await eachWorker((worker) => worker.close());
    signal?.throwIfAborted();
  }
}
