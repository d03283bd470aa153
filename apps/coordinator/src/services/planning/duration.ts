import type { Migration, Plan } from '@slotwise/protocol';

type Work = Pick<Plan, 'keysMoved' | 'bytesMoved' | 'nodes' | 'moves' | 'load'>;

/** Rough rates of an unthrottled migration on a fast network. Every key of a source is scanned, moving or not. */
const PER_SECOND = { scannedKeys: 1_000_000, movedKeys: 200_000, movedBytes: 200 * 2 ** 20 };
/** Sources are frozen one after another, and each freeze publishes maps. */
const SECONDS = { fixed: 0.2, perSource: 0.06 };
/** While the nodes have clients, batches are small and go one at a time. */
const SERVING = { callsPerSecond: 20, slowdown: 2 };

export const MIGRATIONS_CONSULTED = 5;

function modelSeconds({ keysMoved, bytesMoved, nodes, moves, load }: Work): number {
  const sources = new Set(moves.map(({ from }) => from));
  const scanned = nodes.reduce((sum, { id, before }) => sum + (sources.has(id) ? before.keys : 0), 0);
  const copying =
    scanned / PER_SECOND.scannedKeys + keysMoved / PER_SECOND.movedKeys + bytesMoved / PER_SECOND.movedBytes;
  const slowdown = load.now > SERVING.callsPerSecond ? SERVING.slowdown : 1;
  return SECONDS.fixed + sources.size * SECONDS.perSource + copying * slowdown;
}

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
export function estimateSeconds(work: Work, past: readonly { work: Work; seconds: number }[]): number {
  const ratios = past.map((run) => run.seconds / modelSeconds(run.work)).sort((a, b) => a - b);
  const scale = ratios[(ratios.length - 1) >> 1] ?? 1;
  return Math.round(modelSeconds(work) * scale * 10) / 10;
}
