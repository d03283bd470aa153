import type { MigrationPort } from '../../controller/task-ports.ts';
import { sealsCluster } from '../checks/outside-clients.ts';

/** Seals the nodes that take part before any of their slots moves, so that no plain client writes behind the copy. */
export async function seal(job: MigrationPort): Promise<void> {
  const { cluster, plan } = job;
  if (!sealsCluster(cluster, plan.view)) return;
  await job.seal([...new Set(job.remainingMoves().flatMap(({ from, to }) => [from, to]))]);
}
