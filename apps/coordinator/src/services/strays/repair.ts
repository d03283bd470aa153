import type { Repair, RepairReport } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { withKeysRestored } from '../../decide/data-loss.ts';
import { KEYS_NAMED } from '../../decide/held-keys.ts';
import { sweep } from '../../movers/strays/sweep.ts';
import type { Admins } from '../../redis/admins.ts';
import { eachNode } from './each-node.ts';

/** Settles every node's strays as far as the operator's word allows, held ones included. The rest are held. */
export async function repairStrays(
  controller: ClusterController,
  admins: Admins,
  { strays }: Repair,
): Promise<RepairReport> {
  const results = await eachNode(controller, admins, async (id, workerOf) => {
    const result = await sweep(controller, workerOf, id, { order: strays ?? 'compare' });
    for (const owner of result.restored.keys()) {
      const keys = Number(await (await workerOf(owner)).connection.call('DBSIZE'));
      await controller.update((cluster) => withKeysRestored(cluster, owner, keys));
    }
    return result;
  });
  const sum = (counts: number[]) => counts.reduce((total, count) => total + count, 0);
  const held = results.flatMap(({ inPlace, setAside }) => [...inPlace.values(), ...setAside.values()]);
  return {
    deleted: sum(results.map(({ deleted }) => deleted)),
    restored: sum(results.flatMap(({ restored }) => [...restored.values()])),
    remaining: sum(held.map(({ count }) => count)),
    examples: held.flatMap(({ examples }) => examples).slice(0, KEYS_NAMED),
  };
}
