import { formatSlots } from '@slotwise/placement';
import { beginFreeze, findFreeze, isFreezeActive, thaw } from '../decide/freezes.ts';
import { type Change, madeBy, type Transition } from '../model/change.ts';
import { total } from '../model/figures.ts';
import type { Freeze } from '../model/records.ts';
import type { ClusterController } from './cluster-controller.ts';
import { fenceNodes } from './fence.ts';

export interface FreezeRequest {
  /** The slots to freeze, by their owner. */
  slots: ReadonlyMap<string, readonly number[]>;
  /** The freeze is undone after this long, or when the signal fires, even while its work is waiting for a server. */
  maxMs: number;
  signal: AbortSignal;
  migration?: Change['madeBy'];
  /** Called once the freeze has ended either way, with how long it lasted. */
  onEnd?: (ms: number) => void;
}

/** A freeze whose nodes' former users are retired, so that no client can change its slots. */
export interface OpenFreeze {
  id: string;
  /** False once it has run out of time, or was undone. */
  isActive(): boolean;
  /** Commits a change that ends the freeze. Gives false, and commits nothing, if it was undone first. */
  commit(transition: Transition, committed?: () => void): Promise<boolean>;
}

/** Freezes slots, runs `work` behind the fence, and thaws them afterwards unless `work` has committed. */
export async function withFreeze<T>(
  cluster: ClusterController,
  { slots, maxMs, signal, onEnd, migration }: FreezeRequest,
  work: (freeze: OpenFreeze) => Promise<T>,
): Promise<T> {
  const { runtime } = cluster.ports;
  const [id, owner] = [runtime.randomHex(4), runtime.randomHex(8)];
  const parts = Array.from(slots, ([node, own]) => ({ id, owner, node, slots: formatSlots(own) }));
  const slotCount = total(Array.from(slots.values(), ({ length }) => length));
  let frozenAt: number | undefined;
  let cancelDeadline = () => {};
  const noteEnd = () => {
    if (frozenAt !== undefined) onEnd?.(runtime.elapsed() - frozenAt);
    frozenAt = undefined;
  };
  // The controller thaws a freeze whose owner is gone, whatever becomes of this call.
  const giveUp = () => {
    noteEnd();
    cluster.freezeOwners.delete(owner);
    cluster.wake();
  };
  // The clock is asked too, since a process that wakes from a pause may read its last reply before its timers fire.
  const isActive = () => isFreezeActive(findFreeze(cluster.record, id), cluster.freezeOwners, runtime.now());
  const stopWatching = cluster.onMap((published) => {
    if (!findFreeze(published, id)) return;
    stopWatching();
    frozenAt = cluster.writer.turnBeganAt;
    cancelDeadline = runtime.setTimer(Math.max(0, frozenAt + maxMs - runtime.elapsed()), giveUp);
  });

  cluster.freezeOwners.add(owner);
  signal.addEventListener('abort', giveUp);
  try {
    await fenceNodes(cluster, [...slots.keys()], (latest, users) => {
      signal.throwIfAborted();
      const deadline = runtime.now() + maxMs;
      const freezes = parts.map((part) => ({ ...part, user: users.get(part.node)!, deadline }));
      return { ...beginFreeze(latest, freezes, slotCount), madeBy: migration };
    });
    return await work({
      id,
      isActive,
      commit: (transition, committed) =>
        cluster.commit(
          (latest) => {
            signal.throwIfAborted();
            const isFenced = (part: Freeze) => part.id !== id || cluster.loopOf(part.node).isFenced(part.user);
            return isActive() && latest.freezes.every(isFenced) ? transition(latest) : undefined;
          },
          () => (noteEnd(), committed?.()),
        ),
    });
  } finally {
    stopWatching();
    cancelDeadline();
    signal.removeEventListener('abort', giveUp);
    await cluster.commit(madeBy(migration, thaw(id))).finally(giveUp);
  }
}
