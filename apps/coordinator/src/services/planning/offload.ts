import { DEFAULT_VIRTUAL_NODES, PlacementError, type PlacementNode, type Strategy } from '@slotwise/placement';
import { SlotwiseError } from '@slotwise/protocol';
import { Tinypool } from 'tinypool';
import { type Answer, type Input, runTask, type Task } from './tasks.ts';
import type { Outcome } from './placement-thread.ts';

const MAX_WAITING = 32;

/** A pool's thread ends when it falls idle, which gives back the memory of a large ring. */
const newPool = () =>
  new Tinypool({ filename: new URL('placement-thread.js', import.meta.url).href, minThreads: 0, maxThreads: 1 });

/** Each kind of task has its own pool, so that a viewer's comparisons never hold up a plan. */
const pools: Partial<Record<Task, Tinypool>> = {};

const LIGHT = { nodes: 32, ringPoints: 100_000 };

/** Whether a strategy's table for these nodes takes less time to work out than a thread takes to start. */
export function isLight(strategy: Strategy, nodes: readonly PlacementNode[]): boolean {
  const weights = nodes.reduce((sum, { weight = 1 }) => sum + weight, 0);
  const points = strategy.type === 'ring' ? weights * (strategy.virtualNodes ?? DEFAULT_VIRTUAL_NODES) : 0;
  return nodes.length <= LIGHT.nodes && points <= LIGHT.ringPoints;
}

/**
 * Runs placement on a thread of its own: for 1,000 nodes it takes up to seconds, in which the API and the map feed must
 * go on. A `light` task runs here.
 */
export async function offload<T extends Task>(task: T, input: Input<T>, { light = false } = {}): Promise<Answer<T>> {
  if (light) return runTask(task, input);
  const pool = (pools[task] ??= newPool());
  if (pool.queueSize >= MAX_WAITING) {
    throw new SlotwiseError(
      'too-many-requests',
      `${MAX_WAITING} such requests are waiting already. Try again shortly.`,
    );
  }
  const outcome = (await pool.run({ task, input })) as Outcome;
  if ('refusal' in outcome) throw new PlacementError(outcome.refusal.code, outcome.refusal.message);
  return outcome.answer as Answer<T>;
}
