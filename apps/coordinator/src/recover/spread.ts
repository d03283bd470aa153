import { formatSlots, parseSlots } from '@slotwise/placement';
import { type DropNode, SlotwiseError, tableOf } from '@slotwise/protocol';
import pLimit from 'p-limit';
import { placeNodes, restated } from '../model/layout.ts';
import { openWorker } from '../services/clusters/sweep.ts';
import { isLight, offload } from '../services/planning/offload.ts';
import { assertUpToDate, nodeOf } from '../publish/publisher.ts';
import type { Cluster, Hold } from '../model/records.ts';
import { type Context, takeOver } from './context.ts';
import { fenceAll } from './fence-all.ts';
import { asFormer, withFormerServer } from './former-servers.ts';

interface Spread {
  dead: string[];
  reason: string;
  /** Held keys whose holder gets their slots back with them. */
  restored?: Hold[];
  /** Throws if the slots should stay after all. It is asked again as the map is published. */
  confirm(cluster: Cluster): void;
  /** What becomes of the dead nodes. `before` still shows their slots. */
  settle(after: Cluster, before: Cluster): Cluster;
}

/** Gives dead nodes' slots, empty, to living ones. Needs the data lock. */
export async function spreadSlots({ core, health }: Context, name: string, spread: Spread): Promise<void> {
  const { cluster, table: current, mapper } = core.publisher.current(name);
  const { dead, restored = [] } = spread;
  spread.confirm(cluster);
  const living = health.live(cluster).filter(({ id }) => !dead.includes(id));
  const orphans = new Set(current.flatMap((owner, slot) => (dead.includes(owner) ? [slot] : [])));
  if (orphans.size > 0 && !living.some(({ weight }) => weight > 0)) {
    throw new SlotwiseError(
      'node-unreachable',
      `No living node has a weight that lets it take the slots of ${dead.join(', ')}.`,
    );
  }
  const nodes = [...living, ...dead.map((id) => nodeOf(cluster, id))];
  const question = { strategy: cluster.strategy, nodes, current, dead };
  const inherit = () => offload('inheritSlots', question, { light: isLight(cluster.strategy, nodes) });
  const table = [...(orphans.size > 0 ? await inherit() : current)];
  const doomed = new Set(orphans);
  for (const { node, slots } of restored) {
    for (const slot of parseSlots(slots).filter((held) => orphans.has(held))) {
      table[slot] = node;
      doomed.delete(slot);
    }
  }

  // Whatever an heir has of these slots is older than what the dead node had.
  const heirs = new Set(Array.from(doomed, (slot) => table[slot]!));
  const limit = pLimit(16);
  const purge = async (heir: string) => {
    const worker = await openWorker(core, name, heir);
    await worker.purge((key) => doomed.has(mapper.slotOf(key))).finally(() => worker.close());
  };
  const purging = Array.from(heirs, (heir) => limit(purge, heir));
  // No worker may outlive the data lock.
  await Promise.allSettled(purging);
  await Promise.all(purging);

  await fenceAll(core, name, living, spread.reason, (latest) => {
    spread.confirm(latest);
    const holders = new Set(latest.holds.filter((hold) => overlap(hold, orphans)).map(({ node }) => node));
    const placed = placeNodes(latest.nodes, table).map((node) =>
      holders.has(node.id) ? { ...node, needsSweep: true } : node,
    );
    const holds = latest.holds
      .map((hold) => ({ ...hold, slots: formatSlots(parseSlots(hold.slots).filter((slot) => !orphans.has(slot))) }))
      .filter(({ node, slots }) => slots !== '' && !dead.includes(node));
    return spread.settle({ ...latest, nodes: placed, holds }, latest);
  });
}

const overlap = ({ slots }: Hold, others: Set<number>) => parseSlots(slots).some((slot) => others.has(slot));

function without(cluster: Cluster, id: string): Cluster {
  const { type } = cluster.strategy;
  // These number their nodes and can skip none, so the table no longer follows them and later plans would skew it.
  const strategy =
    type === 'jump' || type === 'modulo'
      ? ({ type: 'slots' } as const)
      : restated(cluster.strategy, cluster.keyMapping, tableOf(cluster));
  const nodes = cluster.nodes.filter((node) => node.id !== id);
  return withFormerServer({ ...cluster, strategy, nodes }, asFormer(nodeOf(cluster, id)));
}

/** Removes a dead node for good. Its keys stay on it, but the cluster never looks at them again. */
export async function dropNode(context: Context, name: string, id: string, request: DropNode): Promise<Cluster> {
  const { core, health } = context;
  const holdsOfItsSlots = (cluster: Cluster) => {
    const slots = new Set(parseSlots(nodeOf(cluster, id).slots));
    return cluster.holds.filter((hold) => overlap(hold, slots));
  };
  const confirm = (cluster: Cluster) => {
    assertUpToDate(cluster);
    const slots = parseSlots(nodeOf(cluster, id).slots).length;
    const { status, passing, stats } = health.of(cluster, id) ?? {};
    if (status !== 'down' || passing) {
      throw new SlotwiseError(
        'illegal-transition',
        `Node ${id} is not down. A plan with removeNodes takes it out and loses nothing.`,
      );
    }
    if (cluster.nodes.length === 1) {
      throw new SlotwiseError(
        'illegal-transition',
        `Node ${id} is the only one. Give it a new address, or delete the cluster.`,
      );
    }
    if (request.acceptLossOf !== id) {
      const keys = stats ? `, about ${stats.keys.toLocaleString('en')} when it was last seen` : '';
      throw new SlotwiseError(
        'confirmation-needed',
        `Dropping node ${id} loses every key in its ${slots} slots${keys}. To go on, give acceptLossOf: ${id}.`,
      );
    }
    const [hold] = holdsOfItsSlots(cluster);
    if (hold && !request.strays) {
      throw new SlotwiseError(
        'confirmation-needed',
        `Node ${hold.node} still holds keys of slots that it gave to ${id}, as they were then. Give strays: restore-missing to serve them again, or strays: delete.`,
      );
    }
  };

  confirm(core.publisher.cluster(name));
  const reason = `Node ${id} dropped`;
  await takeOver(context, name, `${reason}.`, () =>
    spreadSlots(context, name, {
      dead: [id],
      reason,
      restored: request.strays === 'restore-missing' ? holdsOfItsSlots(core.publisher.cluster(name)) : [],
      confirm,
      settle: (after) => without(after, id),
    }),
  );
  return core.publisher.cluster(name);
}
