import { formatSlots, parseSlots } from '@slotwise/placement';
import type { Cluster } from '../../store/records.ts';
import { type Crew, standingOf } from '../crew.ts';
import type { Transfer } from '../transfer.ts';
import { FatalError } from '../transitions.ts';

/** Throws unless a node still has all that it had or was sent since the attempt began. Gives its identity. */
export async function assertUnchanged(crew: Crew, node: string, end: 'source' | 'target'): Promise<string> {
  const then = await crew.hand(node);
  const now = await standingOf(then.worker);
  if (now.identity !== then.identity) throw new Error(`Node ${node} changed role or was flushed during the copy.`);
  if (end === 'target' && crew.job.cluster.purpose === 'store' && now.evicted > then.evicted) {
    throw new FatalError(`Node ${node} evicted keys during the copy. Give it more memory, or move fewer slots to it.`);
  }
  return now.identity;
}

/**
 * The point of no return for these slots: one SQLite transaction gives them their new owners, ends the freeze and
 * records that their keys are still on the source. That happens before this returns; the promise is for the nodes' copies.
 */
export function commit(transfer: Transfer, slots: number[], identities: Map<string, string>): Promise<void> {
  const { job } = transfer.crew;
  const { publisher } = job.core;
  const { record } = job;
  const from = transfer.node;
  const moved = new Set(slots);
  const gains = new Map(Array.from(identities.keys(), (id): [string, number[]] => [id, []]));
  for (const slot of slots) gains.get(transfer.targetOf(slot).node)!.push(slot);
  const joined = (list: string, to: string) => formatSlots([...parseSlots(list), ...gains.get(to)!]);

  let { handovers } = record;
  for (const [to, identity] of identities) {
    const earlier = handovers.find((each) => each.from === from && each.to === to && each.identity === identity);
    handovers = [
      ...handovers.filter((each) => each !== earlier),
      { from, to, identity, slots: joined(earlier?.slots ?? '', to) },
    ];
  }

  const reassign = (cluster: Cluster): Cluster => ({
    ...cluster,
    frozen: '',
    nodes: cluster.nodes.map((node) => {
      if (gains.has(node.id)) return { ...node, slots: joined(node.slots, node.id) };
      if (node.id !== from) return node;
      return { ...node, slots: formatSlots(parseSlots(node.slots).filter((slot) => !moved.has(slot))) };
    }),
  });
  const slotsMoved = job.view.slotsMoved + slots.length;
  const reason = `Moved ${slots.length} slots from ${from} to ${[...gains.keys()].join(', ')}`;
  const { nodes } = job.publish(reason, reassign, { slotsMoved }, { handovers });
  return publisher.deliver(
    job.name,
    nodes.filter(({ id }) => id === from || gains.has(id)),
  );
}
