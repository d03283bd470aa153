import { GROUPED } from '../copy/stream-state.ts';
import type { Mover } from '../mover.ts';
import type { Transfer } from '../transfer.ts';
import { FatalError } from '../../model/migration-states.ts';
import { backlogLimiter } from './catch-up.ts';
import { freezeAndCommit } from './freeze.ts';
import { verifyAll, verifySample } from './verify.ts';

/** A group of slots is frozen only when what is left to copy should take about this long. */
const DRAIN_BUDGET_MS = 4;
const COST_MS = { key: 0.01, byte: 1 / 100_000 };
const MOST_ROUNDS = 5;
const MOST_OVERRUNS = 3;

/**
 * Hands the slots over, one source at a time so that no other work of ours lengthens a freeze. A slot with a big key that
 * keeps changing goes alone, since all of that key must be copied while it is frozen, and last, since that may fail.
 */
export async function cutOver(movers: Mover[]): Promise<void> {
  const heavy = new Map<Mover, number[][]>();
  for (const mover of movers) {
    const { workers, node, slots } = mover.transfer;
    if (workers.job.view.verify === 'full') {
      workers.job.progress.enter('verify', [node]);
      await verifyAll(mover, backlogLimiter(mover));
    }
    // The keys that a new mapping moves all have one slot until its commit.
    heavy.set(mover, workers.job.remap ? [slots] : (await cutOverLight(mover)).map((slot) => [slot]));
  }
  for (const [mover, groups] of heavy) {
    const handOver = handOverOf(mover);
    for (const group of groups) {
      do {
        await converge(mover, group);
        await mover.copyBigKeys(group);
      } while (!(await handOver(group, true)));
    }
  }
}

/** Tries to hand a group over, and answers as `freezeAndCommit`. It gives up after several overruns in a row. */
function handOverOf(mover: Mover) {
  const { transfer } = mover;
  const { job } = transfer.workers;
  let overruns = 0;
  return async (group: number[], alone: boolean) => {
    job.progress.enter('verify', [transfer.node]);
    await verifySample(mover, group);
    await transfer.throttle.beforeFreeze();
    await mover.catchUp(group);
    const left = await freezeAndCommit(mover, group, alone);
    mover.endFreeze(left ? group.filter((slot) => !left.includes(slot)) : []);
    transfer.throttle.afterFreeze();
    overruns = left ? 0 : overruns + 1;
    if (overruns < MOST_OVERRUNS) return left;
    throw new FatalError(
      `Slot ${job.remap?.slot ?? group[0]} of node ${transfer.node} could not be handed over within ${job.view.maxFreezeMs} ms. ` +
        'Its streams with consumer groups are copied in that time, and so is any big key that is being written. ' +
        'Move it when it has fewer of those, or raise maxFreezeMs along with the deadline of the clients.',
    );
  };
}

/** All at once where the changes can be caught up with, otherwise in smaller groups. Gives the slots that must go alone. */
async function cutOverLight(mover: Mover): Promise<number[]> {
  const { transfer } = mover;
  const handOver = handOverOf(mover);
  const heavy: number[] = [];
  let queue = transfer.slots;
  for (let size = queue.length; queue.length > 0;) {
    const group = queue.slice(0, size);
    const cost = await converge(mover, group);
    if (cost > DRAIN_BUDGET_MS && group.length > 1) {
      size = Math.ceil(group.length * Math.max(1 / 8, Math.min(1 / 2, DRAIN_BUDGET_MS / cost)));
      continue;
    }
    const aside = heavySlots(transfer, group);
    const light = group.filter((slot) => !aside.has(slot));
    const left = light.length > 0 ? await handOver(light, false) : [];
    size = left ? size * 2 : Math.ceil(size / 2);
    if (!left) continue;
    heavy.push(...aside, ...left);
    queue = queue.slice(group.length);
  }
  return heavy;
}

/** Catches up until little is left or rounds stop helping, and gives the time that the rest should take. */
async function converge(mover: Mover, slots: number[]): Promise<number> {
  const { transfer } = mover;
  const { progress } = transfer.workers.job;
  progress.enter('catch-up', [transfer.node]);
  const { keysCopied, bytesCopied } = progress.source(transfer.node);
  const perKey = COST_MS.key + COST_MS.byte * Math.min(bytesCopied / (keysCopied || 1), 64 * 1024);
  const streams = transfer.streams
    .entries(slots)
    .reduce((sum, [, , { state, bytes }]) => sum + COST_MS.key + (state === GROUPED ? bytes * COST_MS.byte : 0), 0);

  let left = Infinity;
  for (let round = 0; round < MOST_ROUNDS; round++) {
    await mover.catchUp(slots);
    const before = left;
    left = transfer.staleKeys.count(slots) * perKey;
    if (left <= DRAIN_BUDGET_MS / 2 || left > 0.8 * before) break;
  }
  return left + streams;
}

function heavySlots({ bigKeys, streams }: Transfer, slots: number[]): Set<number> {
  const bigQueues = streams.entries(slots).filter(([, , { big, state }]) => big && state === GROUPED);
  return new Set([...bigKeys.entries(slots), ...bigQueues].map(([slot]) => slot));
}
