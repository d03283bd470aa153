import pLimit from 'p-limit';
import { openWorker } from '../clusters/sweep.ts';
import { inProgress } from '../../movers/transitions.ts';
import type { Worker } from '../../redis/worker.ts';
import { assertUpToDate } from '../../publish/publisher.ts';
import type { Context } from '../../recover/context.ts';

const NODES_AT_ONCE = 4;

export type Workers = (node: string) => Promise<Worker>;

/** Works on each node under the data lock. A migration's copies would all look like strays, so none may be under way. */
export async function eachNode<T>(
  { core, migrations, scans }: Context,
  name: string,
  work: (node: string, workers: Workers) => Promise<T>,
  prepare?: () => Promise<void>,
): Promise<T[]> {
  assertUpToDate(core.publisher.cluster(name));
  const active = migrations.active(name);
  if (active?.startedAt) throw inProgress(active);
  const scan = async (signal: AbortSignal) => {
    signal.throwIfAborted();
    await prepare?.();
    const opened = new Map<string, Promise<Worker>>();
    const workers: Workers = async (node) => {
      signal.throwIfAborted();
      if (!opened.has(node)) opened.set(node, openWorker(core, name, node));
      return opened.get(node)!;
    };
    const eachWorker = (act: (worker: Worker) => unknown) =>
      Promise.allSettled(Array.from(opened.values(), async (worker) => act(await worker)));
    signal.addEventListener('abort', () => void eachWorker((worker) => worker.disconnect()));
    const limit = pLimit(NODES_AT_ONCE);
    const working = core.publisher.cluster(name).nodes.map(({ id }) => limit(work, id, workers));
    await Promise.allSettled(working);
    await eachWorker((worker) => worker.close());
    signal.throwIfAborted();
    return Promise.all(working);
  };
  return scans.run(name, (signal) => core.locks.data(name, () => scan(signal)));
}
