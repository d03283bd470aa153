import { formatSlots, parseSlots } from '@slotwise/placement';
import { counted } from '@slotwise/protocol';
import { commitFreeze, slotListsAfter, type SlotTransfer } from '../decide/freezes.ts';
import type { Handover } from '../model/records.ts';
import { type FreezeRequest, withFreeze } from './freeze.ts';
import type { Job } from './migration-job.ts';

/** What a mover does inside a freeze. */
export interface HandOverSteps {
  /** Fires when the attempt fails, which undoes the freeze at once. */
  signal: AbortSignal;
  /** The servers that the copy was made between, by node. */
  runIds: ReadonlyMap<string, string>;
  /** Copies the last changes, and gives the slots that are not ready after all. */
  drain(isActive: () => boolean): Promise<ReadonlySet<number>>;
  /** Throws unless both ends still have all that was copied. Gives the identity of each target. */
  confirm(transfer: SlotTransfer): Promise<ReadonlyMap<string, string>>;
}

export const freezeRequest = (job: Job, slots: FreezeRequest['slots'], signal: AbortSignal): FreezeRequest => ({
  slots,
  maxMs: job.view.maxFreezeMs!,
  signal,
  onEnd: (ms) => job.progress.countFreeze(ms),
  migration: job.view,
});

/**
 * Freezes slots, drains them and commits those that are ready. One transaction gives them their new owners, ends the
 * freeze and records that their keys are still on the source. Gives the slots that were left out, or undefined if the
 * freeze ran out of time and was undone.
 */
export function handOver(job: Job, transfer: SlotTransfer, steps: HandOverSteps): Promise<number[] | undefined> {
  const { from } = transfer;
  const whole = prepare(job, transfer);
  const promotionIds = new Map(job.cluster.nodes.map(({ id, primary }) => [id, primary.promotionId]));
  const request = freezeRequest(job, new Map([[from, whole.slots]]), steps.signal);

  job.progress.enter('freeze', [from]);
  return withFreeze(job.controller, request, async (freeze) => {
    job.progress.enter('drain', [from]);
    const left = await steps.drain(() => freeze.isActive());
    const ready = left.size === 0 ? whole : prepare(job, without(transfer, left));
    if (ready.slots.length === 0) return freeze.isActive() ? [...left] : undefined;

    job.progress.enter('commit', [from]);
    const identities = await steps.confirm(ready.transfer);
    const targets = [...ready.transfer.gains.keys()];
    // An earlier attempt's handovers are cleaned up before this one copies, so each pair of nodes has one at most.
    const handovers = (): Handover[] => [
      ...job.handovers.filter((each) => each.from !== from || !targets.includes(each.to)),
      ...targets.map((to) => ({ from, to, identity: identities.get(to)!, slots: ready.handedOver.get(to)! })),
    ];
    const committed = await job.commit(
      (cluster) => ({
        cluster: commitFreeze(cluster, freeze.id, ready.slotLists, { runIds: steps.runIds, promotionIds }),
        reason: `Moved ${counted(ready.slots.length, 'slot')} from ${from} to ${targets.join(', ')}`,
        view: { slotsMoved: job.view.slotsMoved + ready.slots.length },
        record: { handovers: handovers() },
      }),
      (transition, done) => freeze.commit(transition, done),
    );
    if (!committed) return undefined;
    await job.controller.reconcile([from, ...targets]);
    return [...left];
  });
}

/** Works out a commit ahead of its freeze, so that clients do not wait for that too. */
function prepare(job: Job, transfer: SlotTransfer) {
  const handedOver = new Map<string, string>();
  for (const [to, slots] of transfer.gains) {
    const earlier = job.handovers.find((each) => each.from === transfer.from && each.to === to)?.slots ?? '';
    handedOver.set(to, formatSlots([...parseSlots(earlier), ...slots]));
  }
  const slots = [...transfer.gains.values()].flat();
  return { transfer, slots, handedOver, slotLists: slotListsAfter(job.cluster, transfer) };
}

function without({ from, gains }: SlotTransfer, left: ReadonlySet<number>): SlotTransfer {
  const rest = Array.from(gains, ([to, slots]) => [to, slots.filter((slot) => !left.has(slot))] as const);
  return { from, gains: new Map(rest.filter(([, slots]) => slots.length > 0)) };
}
