import type { Migration, Plan } from '@slotwise/protocol';
import type { Cluster } from '../model/records.ts';
import { reasonToDelete } from './stray-deletion.ts';

type Work = Pick<Plan, 'keysMoved' | 'bytesMoved' | 'nodes' | 'moves' | 'load' | 'movers' | 'keyMapping'>;
type Settings = Pick<Cluster, 'purpose' | 'trustedUsers'>;

/** Seconds until the last key is copied, and from then until the last is deleted from its source. */
export interface Durations {
  copy: number;
  cleanUp: number;
}

/** Rough rates of an unthrottled copy on a fast network. Every key of a source is read, moving or not. */
const COPIED_PER_SECOND = {
  scan: { readKeys: 1_000_000, movedKeys: 300_000, movedBytes: 200 * 2 ** 20 },
  stream: { readKeys: 2_000_000, movedKeys: 1_000_000, movedBytes: 400 * 2 ** 20 },
};
/** Where trusted users may write to a store's old copies, each key is watched while it is deleted. */
const DELETED_PER_SECOND = { byName: 1_000_000, watched: 70_000 };
/** Sources are frozen one after another, and each freeze publishes maps. */
const SECONDS = { fixed: 0.2, perSource: 0.06 };
/** While the nodes have clients, batches are small and go one at a time. */
const SERVING = { callsPerSecond: 20, slowdown: 2 };

export const MIGRATIONS_CONSULTED = 5;

function model({ keysMoved, bytesMoved, nodes, moves, load, movers, keyMapping }: Work, cluster: Settings): Durations {
  const sources = new Set(moves.map(({ from }) => from));
  const isRead = (id: string) => sources.has(id) || keyMapping?.mustBeUnused;
  const keysRead = nodes.reduce((sum, { id, before }) => sum + (isRead(id) ? before.keys : 0), 0);
  const rates = COPIED_PER_SECOND[movers?.every(({ mover }) => mover === 'stream') ? 'stream' : 'scan'];
  const copying = keysRead / rates.readKeys + keysMoved / rates.movedKeys + bytesMoved / rates.movedBytes;
  // The cluster will be sealed by then, so only trusted users can touch the old copies.
  const untouched = !cluster.trustedUsers?.length;
  const isWatched = !reasonToDelete({ purpose: cluster.purpose, origin: 'moved', ownerIntact: true, untouched });
  const deleting = keysMoved / DELETED_PER_SECOND[isWatched ? 'watched' : 'byName'];
  const slowdown = load.now > SERVING.callsPerSecond ? SERVING.slowdown : 1;
  return { copy: SECONDS.fixed + copying * slowdown, cleanUp: sources.size * SECONDS.perSource + deleting * slowdown };
}

const total = ({ copy, cleanUp }: Durations) => copy + cleanUp;

/** Whether a migration's duration shows the cluster's real speed: it moved keys, and no limit or fault slowed it. */
export const ranAtFullSpeed = ({ state, report, maxBytesPerSecond, window, reason }: Migration): boolean =>
  state === 'completed' &&
  Boolean(report?.actual.keys) &&
  !report?.heldBack &&
  !maxBytesPerSecond &&
  !window &&
  !reason;

/**
 * How long the work should take: a rough model, scaled by how this cluster's past migrations compared with it. The
 * lower median is taken, since a passing load makes a migration look slow, and nothing makes one look fast.
 */
export function estimateSeconds(
  work: Work,
  cluster: Settings,
  past: readonly { work: Work; seconds: number }[],
): number {
  const ratios = past.map((run) => run.seconds / total(model(run.work, cluster))).sort((a, b) => a - b);
  const scale = ratios[(ratios.length - 1) >> 1] ?? 1;
  return Math.round(total(model(work, cluster)) * scale * 10) / 10;
}

/** Divides a plan's estimate between the copy and the clean-up. */
export function plannedDurations(plan: Work & Pick<Plan, 'estimatedSeconds'>, cluster: Settings): Durations {
  const parts = model(plan, cluster);
  const scale = plan.estimatedSeconds / total(parts);
  return { copy: parts.copy * scale, cleanUp: parts.cleanUp * scale };
}
