import { parseSlots } from '@slotwise/placement';
import { outsideWriters } from '../outsiders.ts';
import type { Concern, Scene } from './scene.ts';

export async function outsiders({ nodes }: Scene, node: string): Promise<Concern[]> {
  const clients = await outsideWriters(nodes.get(node)!.admin);
  if (clients.length === 0) return [];
  const some = clients.slice(0, 3).map(({ addr, cmd }) => `${addr} (${cmd})`);
  const message = `Clients write to ${node} without the SDK, and will not follow the keys that move: ${some.join(', ')}.`;
  return [{ verdict: 'warn', node, message }];
}

export function keptKeys({ cluster, plan }: Scene): Concern[] {
  return cluster.holds.flatMap(({ node, slots }) => {
    const held = new Set(parseSlots(slots));
    if (!plan.moves.some((move) => move.to === node && parseSlots(move.slots).some((slot) => held.has(slot))))
      return [];
    const message = `Node ${node} keeps keys of these slots from an earlier move, and this one would delete them. Settle them first with slotwise check.`;
    return { verdict: 'fail', node, message };
  });
}
