import { DEFAULT_VIRTUAL_NODES, PlacementError, type PlacementNode, type Strategy } from '@slotwise/placement';
import { SlotwiseError } from '@slotwise/protocol';
import { Tinypool } from 'tinypool';
import { type Answer, type Input, callPlacement, type PlacementFunction } from './placement-functions.ts';
import type { Outcome } from './placement-thread.ts';

const MAX_WAITING = 32;
/** A thread waits this long for the next preview. Then it ends, which gives back the memory of a large ring. */
const IDLE_MS = 10_000;

const newPool = () =>
  new Tinypool({
    filename: new URL('placement-thread.js', import.meta.url).href,
    minThreads: 0,
    maxThreads: 1,
    idleTimeout: IDLE_MS,
  });

/** Each function has its own pool, so that a viewer's comparisons never delay a plan. */
const pools: Partial<Record<PlacementFunction, Tinypool>> = {};

const QUICK = { nodes: 32, ringPoints: 100_000 };

/** Whether a strategy's table for these nodes takes less time to work out than a thread takes to start. */
export function isQuick(strategy: Strategy, nodes: readonly PlacementNode[]): boolean {
  const weights = nodes.reduce((sum, { weight = 1 }) => sum + weight, 0);
  const points = strategy.type === 'ring' ? weights * (strategy.virtualNodes ?? DEFAULT_VIRTUAL_NODES) : 0;
  return nodes.length <= QUICK.nodes && points <= QUICK.ringPoints;
}

/**
 * Runs a placement function on another thread, or on this one if `inline`. For 1,000 nodes it can take seconds, during
 * which the API and the event streams must go on.
 */
export async function runPlacement<T extends PlacementFunction>(
  name: T,
  input: Input<T>,
  { inline = false } = {},
): Promise<Answer<T>> {
  if (inline) return callPlacement(name, input);
  const pool = (pools[name] ??= newPool());
  if (pool.queueSize >= MAX_WAITING) {
    throw new SlotwiseError(
      'too-many-requests',
      `${MAX_WAITING} such requests are waiting already. Try again shortly.`,
    );
  }
  const outcome = (await pool.run({ name, input })) as Outcome;
  if ('refusal' in outcome) throw new PlacementError(outcome.refusal.code, outcome.refusal.message);
  return outcome.answer as Answer<T>;
}
