import { randomUUID } from 'node:crypto';
import { diffTables, formatSlots, parseSlots, SLOT_COUNT } from '@slotwise/placement';
import { type Plan, type PlanRequest, tableOf } from '@slotwise/protocol';
import { inspectAdditions } from '../clusters/admission.ts';
import { layoutOf } from '../clusters/layout.ts';
import { checkPlan } from '../migrate/checks.ts';
import { keyCount } from '../nodes/connection.ts';
import type { Core } from '../publish/core.ts';
import type { MigrationStore } from '../store/migration-store.ts';
import type { Cluster } from '../store/records.ts';
import { additionsOf, propose } from './propose.ts';

const KEYS_PER_SECOND = 100_000;

/** Turns a requested change into a stored plan, and changes nothing else. */
export class Planner {
  constructor(
    private readonly core: Core,
    private readonly store: MigrationStore,
  ) {}

  get(name: string, id: string): Plan {
    return this.store.plan(this.core.publisher.cluster(name), id).view;
  }

  async create(name: string, request: PlanRequest, actor: string): Promise<Plan> {
    const { cluster, table } = this.core.publisher.current(name);
    const [from, to] = [layoutOf(cluster), propose(cluster, table, request)];
    await inspectAdditions(this.core, additionsOf(cluster, request), cluster);
    const load = await this.#evenLoad(cluster);
    const holding = (slots: number[]) => ({
      slots: slots.length,
      keys: Math.round(slots.reduce((sum, slot) => sum + load.keys[slot]!, 0)),
      bytes: Math.round(slots.reduce((sum, slot) => sum + load.bytes[slot]!, 0)),
    });
    const moves = diffTables(table, tableOf(to));
    const moved = holding(moves.flatMap(({ slots }) => slots));
    const [before, after] = [from, to].map(({ nodes }) => new Map(nodes.map((node) => [node.id, node])));
    const view: Plan = {
      id: randomUUID(),
      cluster: name,
      summary: `Move ${moved.slots} slots`,
      createdAt: new Date().toISOString(),
      createdBy: actor,
      baseVersion: cluster.version,
      strategy: to.strategy,
      slotsMoved: moved.slots,
      keysMoved: moved.keys,
      bytesMoved: moved.bytes,
      estimatedSeconds: moved.keys / KEYS_PER_SECOND,
      nodes: Array.from(new Map([...before!, ...after!]).values(), ({ id, ordinal, weight }) => ({
        id,
        ordinal,
        weight,
        change: !before!.has(id) ? 'added' : after!.has(id) ? 'kept' : 'removed',
        slots: after!.get(id)?.slots ?? '',
        before: holding(parseSlots(before!.get(id)?.slots ?? '')),
        after: holding(parseSlots(after!.get(id)?.slots ?? '')),
      })),
      moves: moves.map((move) => ({ ...move, ...holding(move.slots), slots: formatSlots(move.slots) })),
      biggestKeys: [],
      load: { now: load.calls, recentAverage: load.calls, recentPeak: load.calls },
      checks: [],
      startable: true,
    };
    view.checks = await checkPlan(this.core, { view, from, to });
    view.startable = view.checks.every(({ verdict }) => verdict !== 'fail');
    this.store.savePlan(cluster, { view, from, to });
    return view;
  }

  /** Each node's totals, spread evenly over its slots. The checks report a node that does not answer. */
  async #evenLoad(cluster: Cluster) {
    const load = { keys: new Float64Array(SLOT_COUNT), bytes: new Float64Array(SLOT_COUNT), calls: 0 };
    await Promise.allSettled(
      cluster.nodes.map(async (node) => {
        const info = await (await this.core.admins.get(node)).info();
        const slots = parseSlots(node.slots);
        load.calls += Number(info.instantaneous_ops_per_sec);
        for (const slot of slots) {
          load.keys[slot] = keyCount(info) / slots.length;
          load.bytes[slot] = Number(info.used_memory_dataset) / slots.length;
        }
      }),
    );
    return load;
  }
}
