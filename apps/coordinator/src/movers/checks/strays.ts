import { outsideWriters } from '../outsiders.ts';
import type { Concern, Scene } from './scene.ts';

export async function outsiders({ nodes }: Scene, node: string): Promise<Concern[]> {
  const clients = await outsideWriters(nodes.get(node)!.admin);
  if (clients.length === 0) return [];
  const some = clients.slice(0, 3).map(({ addr, cmd }) => `${addr} (${cmd})`);
  const message = `Clients write to ${node} without the SDK, and will not follow the keys that move: ${some.join(', ')}.`;
  return [{ verdict: 'warn', node, message }];
}
