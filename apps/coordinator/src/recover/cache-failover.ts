import { formatSlots, parseSlots } from '@slotwise/placement';
import { SlotwiseError } from '@slotwise/protocol';
import type { Health } from '../services/diagnosis/health.ts';
import { nodeOf, withNode } from '../publish/publisher.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { type Context, type Deed, SELF, takeOver } from './context.ts';
import { spreadSlots } from './spread.ts';

/** With its default timings, Sentinel takes 30 s just to notice. */
const SENTINEL_PATIENCE = 4;

/** The `cache` nodes that have slots and have been silent for long enough to lose them. */
export function deadNodes(health: Health, cluster: Cluster): string[] {
  if (cluster.purpose !== 'cache') return [];
  const isDead = ({ id, slots, sentinel }: ClusterNode) => {
    const { status, silentSince = Infinity } = health.of(cluster, id) ?? {};
    const patienceMs = health.timings.failoverAfterMs * (sentinel ? SENTINEL_PATIENCE : 1);
    return slots !== '' && status === 'down' && performance.now() - silentSince >= patienceMs;
  };
  return cluster.nodes.filter(isDead).map(({ id }) => id);
}

/** Up for as long as it takes to be given up. When a cut heals, the first nodes back must not outvote the last. */
export function isSteady(health: Health, cluster: Cluster, id: string): boolean {
  const { status, passing, since = Infinity } = health.of(cluster, id) ?? {};
  return status === 'up' && passing === true && performance.now() - since >= health.timings.failoverAfterMs;
}

function assertEnoughLive(health: Health, cluster: Cluster): void {
  const members = cluster.nodes.filter(({ weight, slots }) => weight > 0 || slots !== '');
  const live = members.filter(({ id }) => isSteady(health, cluster, id)).length;
  const count = `Only ${live} of ${members.length} nodes are steadily up`;
  if (live * 2 < members.length) {
    throw new SlotwiseError('node-unreachable', `${count}, so it may be the coordinator that is cut off.`);
  }
  if (live < (cluster.minLiveNodes ?? 1)) {
    throw new SlotwiseError(
      'node-unreachable',
      `${count}, below the cluster's minLiveNodes of ${cluster.minLiveNodes}.`,
    );
  }
}

/** Lends the slots of dead `cache` nodes to the survivors. */
export async function failOver(context: Context, name: string, dead: string[]): Promise<Deed> {
  const { core, health } = context;
  const confirm = (cluster: Cluster) => {
    assertEnoughLive(health, cluster);
    const still = deadNodes(health, cluster);
    const back = dead.find((id) => !still.includes(id));
    if (back) throw new SlotwiseError('illegal-transition', `Node ${back} is no longer silent, or has no slots left.`);
  };
  const settle = (after: Cluster, before: Cluster) => {
    const alreadyLent = new Set(before.nodes.flatMap(({ lentSlots = '' }) => parseSlots(lentSlots)));
    return dead.reduce((cluster, id) => {
      const { slots, lentSlots = '' } = nodeOf(before, id);
      const own = [...parseSlots(lentSlots), ...parseSlots(slots).filter((slot) => !alreadyLent.has(slot))];
      // With no run_id it counts as restarted, and so is emptied on its return even if it was only cut off.
      return withNode(cluster, id, { runId: '', lentSlots: formatSlots(own) });
    }, after);
  };

  confirm(core.publisher.cluster(name));
  const reason = `The slots of ${dead.join(', ')} went to the other nodes, after a long silence`;
  await takeOver(context, name, `${reason}.`, () => spreadSlots(context, name, { dead, reason, confirm, settle }));
  return { action: 'failOver', detail: `${reason}.` };
}

/** Moves lent slots back with their keys, by an ordinary migration, so that a return costs no misses. */
export class Homecomings {
  readonly #attempts = new Map<string, { at: number; migration?: string; error?: Error }>();

  constructor(private readonly context: Context) {}

  async step(name: string, id: string): Promise<Deed | undefined> {
    const { core, health, planner, migrations } = this.context;
    const { cluster, table } = core.publisher.current(name);
    const node = nodeOf(cluster, id);
    const entry = `${cluster.id} ${id}`;
    const last = this.#attempts.get(entry);
    const lent = new Set(parseSlots(node.lentSlots ?? ''));
    const away = [...lent].filter((slot) => table[slot] !== id);
    const overruled =
      node.weight === 0 ||
      parseSlots(node.slots).some((slot) => !lent.has(slot)) ||
      (last?.migration && (await migrations.get(name, last.migration)).state === 'aborted');
    if (away.length === 0 || overruled) {
      core.publisher.amend(name, (latest) => withNode(latest, id, { lentSlots: undefined }));
      this.#attempts.delete(entry);
      return undefined;
    }
    if (last && performance.now() - last.at < health.timings.failoverAfterMs) {
      // Until the next attempt it is still the reason why the slots are away, which the doctor shows.
      if (last.error) throw last.error;
      return undefined;
    }

    let migration: string;
    try {
      const plan = await planner.create(name, { moves: [{ slots: formatSlots(away), to: id }] }, SELF);
      migration = (await migrations.start(name, { planId: plan.id }, SELF)).id;
    } catch (error) {
      this.#attempts.set(entry, { at: performance.now(), error: error as Error });
      throw error;
    }
    this.#attempts.set(entry, { at: performance.now(), migration });
    return {
      action: 'startMigration',
      detail: `Migration ${migration} gives node ${id} its ${away.length} slots back.`,
    };
  }
}
