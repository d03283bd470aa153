import { formatSlots } from '@slotwise/placement';
import { commitFreeze } from '../decide/freezes.ts';
import { laterMoves, remapped, slotsToFreeze } from '../decide/remap.ts';
import { withFreeze } from './freeze.ts';
import { freezeRequest, type HandOverSteps } from './hand-over.ts';
import type { Job } from './migration-job.ts';

export interface RemapSteps extends Omit<HandOverSteps, 'confirm'> {
  /** Throws unless the frozen nodes and the targets still have all their data. Gives the identity of each target. */
  confirm(): Promise<ReadonlyMap<string, string>>;
}

/**
 * The hand-over of a migration that changes the key mapping. It is all or nothing: one transaction changes the mapping,
 * ends the freeze and records that the moved keys are still on the source. Gives false if the freeze was undone.
 */
export function changeMapping(job: Job, steps: RemapSteps): Promise<boolean> {
  const { cluster, table } = job.published;
  const remap = job.remap!;
  const frozen = slotsToFreeze(cluster, table, remap);
  const moves = laterMoves(job.plan).map((move) => ({ ...move, slots: formatSlots(move.slots) }));
  const sources = moves.slice(0, 1).map(({ from }) => from);
  const ends = new Set([...frozen.keys(), ...moves.map(({ to }) => to)]);
  const slotLists = new Map(cluster.nodes.flatMap(({ id, slots }) => (ends.has(id) ? [[id, slots]] : [])));
  const promotionIds = new Map(cluster.nodes.map(({ id, primary }) => [id, primary.promotionId]));

  job.progress.enter('freeze', sources);
  return withFreeze(job.controller, freezeRequest(job, frozen, steps.signal), async (freeze) => {
    job.progress.enter('drain', sources);
    if ((await steps.drain(() => freeze.isActive())).size > 0) return false;
    job.progress.enter('commit', sources);
    const identities = await steps.confirm();
    const committed = await job.commit(
      (latest) => ({
        cluster: remapped(commitFreeze(latest, freeze.id, slotLists, { runIds: steps.runIds, promotionIds }), remap),
        reason: 'Key mapping changed',
        view: { keyMapping: { changes: remap.changes, version: latest.version + 1 } },
        record: { handovers: moves.map((move) => ({ ...move, identity: identities.get(move.to)! })) },
      }),
      (transition, done) => freeze.commit(transition, done),
    );
    if (committed) await job.controller.reconcile([...ends]);
    return committed;
  });
}
