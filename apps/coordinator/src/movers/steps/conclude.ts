import { messageOf } from '@slotwise/protocol';
import { release } from '../../publish/fence.ts';
import { withNode } from '../../publish/publisher.ts';
import type { Cluster, ClusterNode } from '../../model/records.ts';
import { Crew } from '../crew.ts';
import type { Job } from '../job.ts';
import { Throttle } from '../throttle.ts';
import { cleanUp } from './clean-up.ts';
import { purgeIncoming } from './prepare.ts';

/** Ends a migration, however far it came. One that was stopped after its last commit has nothing to undo, and completes. */
export async function conclude(job: Job): Promise<void> {
  const { core, name, record, view } = job;
  const whole = record.checked && job.remainingMoves().length === 0 && (view.slotsTotal > 0 || !record.stopping);
  if (record.checked) {
    if (record.stopping) await job.progress.waiting('the nodes to be tidied up', tidy(job));
    await settleMembers(job, whole ? completed(job) : rolledBack(job));
  }

  job.shutdown.throwIfAborted();
  const finishedAt = new Date();
  const seconds = (finishedAt.getTime() - Date.parse(view.startedAt ?? finishedAt.toISOString())) / 1000;
  const members = new Set(job.cluster.nodes.map(({ id }) => id));
  const report = {
    ...record.report,
    actual: { ...record.report.actual, slots: view.slotsMoved, bytes: view.bytesCopied, seconds },
    safeToSwitchOff: job.plan.from.nodes.map(({ id }) => id).filter((id) => !members.has(id)),
  };
  if (whole)
    job.progress.enter(
      'done',
      view.sources.map(({ node }) => node),
    );
  job.update({
    state: whole ? 'completed' : record.stopping,
    ...(whole && { progress: 1 }),
    ...(whole && record.stopping && { reason: `Every slot had already moved when it was stopped. ${view.reason}` }),
    finishedAt: finishedAt.toISOString(),
    bytesPerSecond: 0,
    etaSeconds: undefined,
    report,
  });
  core.log.info({ cluster: name, migration: view.id, reason: view.reason }, `Migration ${view.state}`);
}

/** Cleans up after the slots that moved, and takes the copies of the rest off their targets. */
async function tidy(job: Job): Promise<void> {
  const crew = new Crew(job, job.shutdown);
  const throttle = new Throttle(crew, false);
  const members = new Set(job.cluster.nodes.map(({ id }) => id));
  const targets = new Set(
    job
      .remainingMoves()
      .map(({ to }) => to)
      .filter((id) => members.has(id)),
  );
  const purge = async (target: string) => {
    try {
      await purgeIncoming(job, (await crew.hand(target)).worker, throttle);
    } catch (error) {
      crew.signal.throwIfAborted();
      job.core.log.warn({ cluster: job.name, node: target }, `Copies stay until the node is back. ${messageOf(error)}`);
      job.core.publisher.amend(job.name, (cluster) => withNode(cluster, target, { needsSweep: true }));
    }
  };
  try {
    await crew.all([cleanUp(crew, throttle, [], true), ...Array.from(targets, purge)]);
  } finally {
    await crew.dismiss();
  }
}

/** A node may go only once nothing on it can matter. */
const isClear = ({ holds }: Cluster, node: ClusterNode): boolean =>
  node.slots === '' && !node.needsSweep && !holds.some((hold) => hold.node === node.id);

/** As `isClear`, for a node that this plan leaves with nothing: what a sweep would find there is no reason to keep it. */
const isSpent = (cluster: Cluster, node: ClusterNode): boolean => isClear(cluster, { ...node, needsSweep: false });

function completed({ plan }: Job): (cluster: Cluster) => Cluster {
  const weights = new Map(plan.to.nodes.map(({ id, weight }) => [id, weight]));
  return (cluster) => ({
    ...cluster,
    strategy: plan.to.strategy,
    nodes: cluster.nodes
      .filter((node) => weights.has(node.id) || !isSpent(cluster, node))
      .map((node) => ({ ...node, weight: weights.get(node.id) ?? 0 })),
  });
}

/** New nodes that got nothing leave again, and become spares so that the plan is easy to repeat. */
function rolledBack({ plan }: Job): (cluster: Cluster) => Cluster {
  const former = new Set(plan.from.nodes.map(({ id }) => id));
  return (cluster) => {
    const unused = cluster.nodes.filter((node) => !former.has(node.id) && isClear(cluster, node));
    const spares = unused.map(({ user, runId, needsSweep, slots, ordinal, ...input }) => input);
    return {
      ...cluster,
      nodes: cluster.nodes.filter((node) => !unused.includes(node)),
      spares: [...cluster.spares, ...spares],
    };
  };
}

async function settleMembers({ core, name, cluster }: Job, change: (cluster: Cluster) => Cluster): Promise<void> {
  const staying = new Set(change(cluster).nodes.map(({ id }) => id));
  const leaving = cluster.nodes.filter(({ id }) => !staying.has(id));
  if (leaving.length === 0) return void core.publisher.amend(name, change);
  core.publisher.publish(name, `Leaving: ${leaving.map(({ id }) => id).join(', ')}`, change);
  await Promise.all(
    leaving.map((node) =>
      release(core, name, node).catch((error) =>
        core.log.warn({ cluster: name, node: node.id }, `Our users stay on a node that left. ${messageOf(error)}`),
      ),
    ),
  );
}
