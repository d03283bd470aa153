import { SlotwiseError } from '@slotwise/protocol';
import pMap from 'p-map';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { assertUpToDate } from '../../model/cluster.ts';
import { inProgress } from '../../model/migration-states.ts';
import type { Admins } from '../../redis/admins.ts';
import type { WorkerOf } from '../../movers/strays/settle.ts';
import { withWorkers } from '../../movers/strays/sweep.ts';

const SCANS_AT_ONCE = 4;
const scansOf = new WeakMap<ClusterController, number>();
const NODES_AT_ONCE = 4;

/**
 * Runs `work` on every node, as one task of the cluster. It refuses during a migration, whose copies would look like
 * strays.
 */
export async function scanEachNode<T>(
  controller: ClusterController,
  admins: Admins,
  work: (node: string, workerOf: WorkerOf) => Promise<T>,
): Promise<T[]> {
  assertUpToDate(controller.record);
  const active = controller.migration;
  if (active?.startedAt) throw inProgress(active);
  // A failure waits for the other nodes, whose workers would otherwise be closed under them.
  const options = { concurrency: NODES_AT_ONCE, stopOnError: false };
  const scan = (signal: AbortSignal) =>
    withWorkers(controller, admins, signal, (workerOf) =>
      pMap(controller.record.nodes, ({ id }) => work(id, workerOf), options).catch(({ errors }: AggregateError) => {
        throw errors[0];
      }),
    );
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
