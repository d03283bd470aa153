import { formatSlots, parseSlots } from '@slotwise/placement';
import { keyText, messageOf } from '@slotwise/protocol';
import { nameOf } from '../../redis/key-list.ts';
import { withNode } from '../../model/cluster.ts';
import type { Handover, Hold } from '../../model/records.ts';
import { hasIdentity, readFingerprint } from '../../redis/fingerprint.ts';
import type { Crew } from '../crew.ts';
import type { Job } from '../../controller/job.ts';
import type { Mover } from '../mover.ts';
import { outsideWriters } from '../outsiders.ts';
import type { Throttle } from '../throttle.ts';
import { NotDurableError, persist } from './persist.ts';

const KEYS_NAMED = 20;
const UNLINKS_IN_FLIGHT = 4;

/**
 * Deletes handed-over keys from their sources, once each target is seen to have its copy for good. `movers` know the
 * keys' names, and who wrote to them since the freeze. Where `final`, a node out of reach ends the waiting for it.
 */
export async function cleanUp(crew: Crew, throttle: Throttle, movers: Mover[] = [], final = false): Promise<void> {
  const { job } = crew;
  const { handovers } = job.record;
  if (handovers.length === 0) return;
  const sources = new Set(handovers.map(({ from }) => from));
  job.progress.enter('clean-up', sources);

  const tolerate = (error: unknown): string => {
    crew.signal.throwIfAborted();
    if (final || error instanceof NotDurableError) return messageOf(error);
    throw error;
  };
  const standings = new Map(
    await crew.all(
      Array.from(new Set(handovers.map(({ to }) => to)), async (target) => {
        const standing = persist(crew, target).then(async () =>
          readFingerprint((await crew.hand(target)).worker.connection),
        );
        return [target, await standing.catch(tolerate)] as const;
      }),
    ),
  );
  /** Why a source may have the only copy. A cache gains nothing from an old one. */
  const doubtAbout = ({ to, identity }: Handover): string | undefined => {
    const standing = standings.get(to)!;
    if (job.cluster.purpose === 'cache') return undefined;
    if (typeof standing === 'string') return standing;
    if (!hasIdentity(standing, identity))
      return `Node ${to} restarted, changed role or was flushed just after it took these slots.`;
  };

  await crew.all(
    Array.from(sources, async (node) => {
      const own = handovers.filter(({ from }) => from === node);
      const holds: Hold[] = own.flatMap((handover) => {
        const reason = doubtAbout(handover);
        return reason ? { node, reason, slots: handover.slots, keys: [] } : [];
      });
      const safe = own.filter((handover) => !doubtAbout(handover)).flatMap(({ slots }) => parseSlots(slots));
      const mover = movers.find(({ transfer }) => transfer.node === node);
      const failure = await deleteMoved(crew, throttle, node, safe, mover, holds).catch(tolerate);
      await settle(job, node, holds, failure !== undefined);
    }),
  );
}

async function deleteMoved(
  crew: Crew,
  throttle: Throttle,
  node: string,
  slots: number[],
  mover: Mover | undefined,
  holds: Hold[],
): Promise<undefined> {
  const { job } = crew;
  const { mapper } = job.published;
  const { worker } = await crew.hand(node);
  const written = mover ? await outsideWrites(mover) : [];
  if (written.length > 0) {
    holds.push({
      node,
      reason: `A client that bypasses the SDK wrote ${written.length} of these keys on ${node} after they had moved.`,
      slots: formatSlots(written.map((key) => mapper.slotOf(key))),
      keys: written.slice(0, KEYS_NAMED).map(keyText),
    });
  }

  const { actual } = job.record.report;
  if (mover?.transfer.names && holds.length === 0) {
    const { names } = mover.transfer;
    const unlinkInTurn = async () => {
      for (let packed = names.pop(); packed; packed = names.pop()) {
        await throttle.turn(node);
        const deleted = await worker.unlink(packed);
        actual.keys += deleted;
      }
    };
    await crew.all(Array.from({ length: throttle.serving ? 1 : UNLINKS_IN_FLIGHT }, unlinkInTurn));
  } else if (slots.length > 0) {
    const doomed = new Set(slots);
    const spared = new Set(written.map(nameOf));
    const isDoomed = (key: Buffer) => doomed.has(mapper.slotOf(key)) && !(spared.size > 0 && spared.has(nameOf(key)));
    const deleted = await worker.purge(isDoomed, throttle);
    actual.keys += deleted;
  }
}

/**
 * Keys that changed after their freeze and still exist. Expiry and eviction are changes too, but leave nothing, except
 * that a hash outlives a field. So where fields expire, a changed hash counts only if an outside writer is to be seen.
 */
async function outsideWrites(mover: Mover): Promise<Buffer[]> {
  const { crew, source } = mover.transfer;
  const changed = await mover.close();
  if (changed.length === 0) return [];
  const fieldsExpired =
    (await readFingerprint(source.connection)).expiredFields > (await crew.hand(source.node)).expiredFields;
  const excused = fieldsExpired && (await outsideWriters(source.connection)).length === 0 ? ['none', 'hash'] : ['none'];
  const types = await Promise.all(changed.map((key) => source.connection.call('TYPE', key)));
  return changed.filter((_, index) => !excused.includes(types[index]!));
}

async function settle(job: Job, node: string, holds: Hold[], needsSweep: boolean): Promise<void> {
  await job.commit((cluster) => {
    const { handovers, report } = job.record;
    return {
      cluster: {
        ...(needsSweep ? withNode(cluster, node, { needsSweep }) : cluster),
        holds: [...cluster.holds, ...holds],
      },
      record: {
        handovers: handovers.filter(({ from }) => from !== node),
        report: { ...report, kept: [...report.kept, ...holds] },
      },
    };
  });
  job.progress.enter(job.remainingMoves().some(({ from }) => from === node) ? 'prepare' : 'done', [node]);
}
