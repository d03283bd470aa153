import { formatSlots, parseSlots } from '@slotwise/placement';
import type { Core } from '../../publish/core.ts';
import { fence } from '../../publish/fence.ts';
import type { Mover } from '../mover.ts';
import { Commit } from './commit.ts';

/** Gives frozen slots back to their owner. That is always safe: until a commit, the source holds everything. */
export function thaw({ publisher }: Core, name: string): Promise<void> {
  const { cluster, table } = publisher.current(name);
  if (cluster.frozen === '') return Promise.resolve();
  const owners = new Set(parseSlots(cluster.frozen).map((slot) => table[slot]));
  publisher.publish(name, 'Freeze undone', (latest) => ({ ...latest, frozen: '' }));
  return publisher.deliver(
    name,
    cluster.nodes.filter(({ id }) => owners.has(id)),
  );
}

/**
 * Freezes slots, copies their last changes and commits them. Unless they are `alone`, slots that turn out to need a big
 * key copied are thawed instead, and returned. Returns nothing if the freeze ran out of time and was undone.
 */
export async function freezeAndCommit(mover: Mover, slots: number[], alone: boolean): Promise<number[] | undefined> {
  const { transfer } = mover;
  const { crew, node } = transfer;
  const { job } = crew;
  const { core, name } = job;
  const { report } = job.record;
  const frozen = formatSlots(slots);
  const whole = new Commit(transfer, slots);
  let frozenAt: number | undefined;
  let limit: NodeJS.Timeout | undefined;

  const isFrozen = () => frozenAt !== undefined;
  const end = () => {
    if (frozenAt === undefined) return;
    report.freezes++;
    report.longestFreezeMs = Math.max(report.longestFreezeMs, Math.round(10 * (performance.now() - frozenAt)) / 10);
    frozenAt = undefined;
  };
  // Runs as soon as time is up or the attempt fails, while the steps below may still be waiting for a node.
  const undo = () => {
    end();
    try {
      void thaw(core, name);
    } catch (error) {
      crew.fail(error);
    }
  };

  job.progress.enter('freeze', [node]);
  crew.signal.addEventListener('abort', undo);
  try {
    await fence(core, name, node, `Freezing ${slots.length} slots of ${node}`, (cluster) => {
      crew.signal.throwIfAborted();
      frozenAt = performance.now();
      limit = setTimeout(undo, job.view.maxFreezeMs);
      return { ...cluster, frozen };
    });

    job.progress.enter('drain', [node]);
    const left = await mover.drain(slots, alone, isFrozen);
    const commit =
      left.size === 0
        ? whole
        : new Commit(
            transfer,
            slots.filter((slot) => !left.has(slot)),
          );

    job.progress.enter('commit', [node]);
    const identities = await commit.confirm();
    crew.signal.throwIfAborted();
    // Nothing is awaited from here to the commit, so the freeze cannot be undone in between.
    if (!isFrozen()) return undefined;
    const delivered = commit.slots.length > 0 ? commit.publish(identities) : thaw(core, name);
    end();
    await delivered;
    return [...left];
  } finally {
    clearTimeout(limit);
    crew.signal.removeEventListener('abort', undo);
    undo();
  }
}
