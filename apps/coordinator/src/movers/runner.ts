import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, SlotwiseError } from '@slotwise/protocol';
import { ReplyError } from '../redis/connection.ts';
import { attempt } from './attempt.ts';
import type { Job } from './job.ts';
import { conclude } from './steps/conclude.ts';
import { thaw } from './steps/freeze.ts';
import { FatalError } from './transitions.ts';

const TICK_MS = 200;
const FIRST_RETRY_MS = 250;
const LONGEST_RETRY_MS = 4000;
/** How long to wait in all, since the last commit, for a fault to pass. Sentinel needs 30 s just to notice one. */
const PATIENCE_MS = { plain: 20_000, sentinel: 120_000 };

/** Runs a migration to its end. It is the same after a restart: each step looks at the table and the nodes to see what is left. */
export async function runJob(job: Job): Promise<void> {
  const ticker = setInterval(() => job.progress.tick(), TICK_MS);
  try {
    // One that waits for its window leaves the cluster free. One that began takes the lock before any sweep can.
    if (!job.record.checked) await job.proceed().catch(() => {});
    await job.core.locks.data(job.name, async () => {
      await insist(job, () => moveSlots(job));
      await insist(job, () => conclude(job));
    });
  } finally {
    clearInterval(ticker);
  }
}

/** What can fail here is the coordinator's own disk, and then the only safe course is to try again. */
async function insist(job: Job, work: () => Promise<void>): Promise<void> {
  for (;;) {
    job.shutdown.throwIfAborted();
    try {
      if (job.cluster.outdated) return abandon(job, job.cluster.outdated.reason);
      await thaw(job.core, job.name);
      return await work();
    } catch (error) {
      job.shutdown.throwIfAborted();
      job.core.log.error({ migration: job.view.id }, messageOf(error));
      await job.progress.waiting(`the coordinator. ${messageOf(error)}`, sleep(1000, null, { signal: job.shutdown }));
    }
  }
}

/** What really moved is known only to the nodes, so nothing is tidied up: catching up holds every stray key. */
function abandon(job: Job, reason: string): void {
  if (job.view.finishedAt) return;
  job.update({ state: 'failed', reason, finishedAt: new Date().toISOString(), report: job.record.report });
}

async function moveSlots(job: Job): Promise<void> {
  const patience = job.cluster.nodes.some((node) => 'sentinel' in node) ? PATIENCE_MS.sentinel : PATIENCE_MS.plain;
  let waited = 0;
  while (!job.stopped.aborted) {
    const { slotsMoved } = job.view;
    const { slotsPerPass } = job;
    try {
      await job.proceed();
      return await attempt(job);
    } catch (error) {
      if (job.stopped.aborted) return;
      const cause = messageOf(error);
      job.core.log.warn({ cluster: job.name, migration: job.view.id }, `An attempt failed. ${cause}`);
      // Patience is for one fault that lasts. A commit, a smaller pass or a pause makes the next attempt a new case.
      if (job.view.slotsMoved > slotsMoved || job.slotsPerPass < slotsPerPass || job.view.state === 'paused')
        waited = 0;
      if (isFatal(error) || waited >= patience) return job.stop('failed', cause);
      await thaw(job.core, job.name);
      job.update({ reason: `Began again after a fault. ${cause}` });
      const delay = Math.min(waited + FIRST_RETRY_MS, LONGEST_RETRY_MS);
      waited += delay;
      await job.progress.waiting(`another attempt. ${cause}`, job.sleep(delay)).catch(() => {});
    }
  }
}

function isFatal(error: unknown): boolean {
  if (error instanceof ReplyError) return error.reply.includes('OOM');
  const lasting = ['node-not-empty', 'node-foreign', 'node-duplicate', 'node-map-newer'];
  return error instanceof FatalError || (error instanceof SlotwiseError && lasting.includes(error.code));
}
