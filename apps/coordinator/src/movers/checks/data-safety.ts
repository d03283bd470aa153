// A `store` must not hand keys to a node that is more likely to lose them than their source.
import { durabilityShortfalls } from '../../decide/durability.ts';
import type { Durability } from '../../model/durability.ts';
import { readDurability } from '../../redis/persistence.ts';
import { type Concern, checkEachNode, type PreflightContext } from './preflight-context.ts';

export async function durability({ cluster, nodes, targets, incoming }: PreflightContext): Promise<Concern[]> {
  if (cluster.purpose === 'cache') return [];
  const found = new Map<string, Durability>();
  const unread = await checkEachNode([...nodes.keys()], async (node) => {
    const { admin, info, managedReplicas } = nodes.get(node)!;
    const read = await readDurability(admin, info);
    found.set(node, { ...read, replicas: managedReplicas ?? read.replicas });
    return [];
  });
  if (unread.length > 0) return unread;
  return targets.flatMap((node): Concern[] => {
    const target = found.get(node)!;
    const bySource = incoming.get(node)!.map(({ from }) => durabilityShortfalls(from, found.get(from)!, node, target));
    // One source is enough to name, however many the node has.
    const message = bySource.find((shortfalls) => shortfalls.length > 0)?.join(' ');
    if (message) return [{ verdict: 'fail', node, message }];
    if (target.disk !== 'unknown') return [];
    const doubt = `Node ${node} does not let us read its save setting. It will be told to save the copy; make sure that it also saves later writes.`;
    return [{ verdict: 'warn', node, message: doubt }];
  });
}

export function eviction({ cluster, nodes, targets }: PreflightContext): Concern[] {
  if (cluster.purpose === 'cache') return [];
  return targets.flatMap((node) => {
    const { maxmemory, maxmemory_policy: policy } = nodes.get(node)!.info;
    if (maxmemory === '0' || policy === 'noeviction') return [];
    const message = `Node ${node} has maxmemory-policy ${policy}, so it deletes keys when it is full. Set that to noeviction.`;
    return { verdict: 'fail', node, message };
  });
}
