import { messageOf } from '@slotwise/protocol';
import {
  abandonMigration,
  endMigration,
  isPlanCarriedOut,
  leaveToSweeps,
  updateMembership,
} from '../decide/end-migration.ts';
import { assertTableAsPlanned } from '../decide/remap.ts';
import { retryDelayMs } from '../decide/retry.ts';
import { madeBy } from '../model/change.ts';
import { sleep } from '../model/runtime.ts';
import type { Job } from './migration-job.ts';
import type { PreemptedError } from './task-queue.ts';

const TICK_MS = 200;
const STORE_RETRY_MS = 1000;
/** The failover of a `cache` waits this long for a migration to tidy up. */
const HURRIED_TIDY_MS = 1000;

/** Runs a migration to its end. It is the same after a restart: each step looks at the table and the nodes to see what is left. */
export async function runMigration(job: Job): Promise<void> {
  const { tasks, ports } = job.controller;
  let cancelTick = () => {};
  const tick = () => {
    cancelTick = ports.runtime.setTimer(TICK_MS, () => (job.progress.tick(), tick()));
  };
  const interruptOn = (signal: AbortSignal) => {
    if (signal.aborted) job.interrupt();
    signal.addEventListener('abort', () => job.interrupt());
  };
  // A migration joins the task queue only when its window opens. One that had begun joins at once, ahead of any sweep.
  const after = job.record.checked ? undefined : (signal: AbortSignal) => (interruptOn(signal), job.proceed());
  const run = async (signal: AbortSignal) => {
    interruptOn(signal);
    await retryForever(job, async () => {
      await moveSlots(job);
      job.shutdown.throwIfAborted();
      if (signal.aborted) await job.stop('failed', (signal.reason as PreemptedError).why);
    });
    await retryForever(job, () => conclude(job, signal));
  };
  tick();
  await tasks.run(run, { after }).finally(() => cancelTick());
}

/** Repeats `work` until it succeeds. Only the database can fail here, and a migration must not be left half ended. */
async function retryForever(job: Job, work: () => Promise<void>): Promise<void> {
  const { runtime } = job.controller.ports;
  while (!job.view.finishedAt) {
    job.shutdown.throwIfAborted();
    try {
      const { outdated } = job.cluster;
      if (outdated) await job.commit((_, record) => abandonMigration(record, outdated.reason, runtime.now()));
      else await work();
      return;
    } catch (error) {
      job.shutdown.throwIfAborted();
      job.log.error({ migration: job.view.id }, messageOf(error));
      await job.progress.waiting(`the coordinator. ${messageOf(error)}`, sleep(runtime, STORE_RETRY_MS, job.shutdown));
    }
  }
}

async function moveSlots(job: Job): Promise<void> {
  let waited = 0;
  while (!job.stopped.aborted) {
    const { slotsMoved } = job.view;
    const { slotsPerPass } = job.lessons;
    try {
      await job.proceed();
      if (job.remap) assertTableAsPlanned(job.published.table, job.plan);
      return await job.controller.ports.tasks.attempt(job);
    } catch (error) {
      if (job.stopped.aborted) return;
      const cause = messageOf(error);
      job.log.warn({ cluster: job.view.cluster, migration: job.view.id }, `An attempt failed. ${cause}`);
      // The time limit is for one lasting fault, so it starts again after a commit, a smaller pass or a pause.
      if (job.view.slotsMoved > slotsMoved || job.lessons.slotsPerPass < slotsPerPass || job.view.state !== 'running')
        waited = 0;
      const delay = retryDelayMs(job.cluster, error, waited);
      if (delay === undefined) return job.stop('failed', cause);
      await job.commit(() =>
        job.record.stopping ? undefined : { view: { reason: `Began again after a fault. ${cause}` } },
      );
      waited += delay;
      await job.progress.waiting(`another attempt. ${cause}`, job.sleep(delay)).catch(() => {});
    }
  }
}

/** Tidying takes longer the more keys there are, and a dead cache node's slots are not served until it ends. */
async function tidy(job: Job, preempted: AbortSignal): Promise<void> {
  const { runtime, tasks } = job.controller.ports;
  const overdue = new AbortController();
  let cancelTimer = () => {};
  const hurry = () => {
    if (job.cluster.purpose === 'cache') cancelTimer = runtime.setTimer(HURRIED_TIDY_MS, () => overdue.abort());
  };
  if (preempted.aborted) hurry();
  preempted.addEventListener('abort', hurry);
  try {
    await tasks.tidy(job, AbortSignal.any([job.shutdown, overdue.signal]));
  } catch (error) {
    if (!overdue.signal.aborted) throw error;
    await job.commit((cluster, record) => leaveToSweeps(cluster, job.plan, record, job.remainingMoves()));
  } finally {
    preempted.removeEventListener('abort', hurry);
    cancelTimer();
  }
}

/** Ends a migration, however far it came. */
async function conclude(job: Job, preempted: AbortSignal): Promise<void> {
  const { controller, record, plan, view } = job;
  const { runtime } = controller.ports;
  const isCarriedOut = isPlanCarriedOut(record, job.remainingMoves().length);
  if (record.checked) {
    if (record.stopping) await job.progress.waiting('the nodes to be tidied up', tidy(job, preempted));
    const before = job.cluster.nodes.map(({ id }) => id);
    await controller.commit(madeBy(view, (cluster) => updateMembership(cluster, plan, isCarriedOut, runtime.now())));
    await controller.reconcile(before.filter((id) => !controller.livenessOf(id)));
  }

  job.shutdown.throwIfAborted();
  if (isCarriedOut)
    job.progress.enter(
      'done',
      view.sources.map(({ node }) => node),
    );
  await job.commit((cluster, latest) => endMigration(cluster, plan, latest, isCarriedOut, runtime.now()));
  job.log.info({ cluster: job.view.cluster, migration: view.id, reason: view.reason }, `Migration ${view.state}`);
}
