import type { Repair, RepairReport } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { withKeysRestored } from '../../decide/data-loss.ts';
import { KEYS_NAMED } from '../../decide/held-keys.ts';
import { keysIn } from '../../model/databases.ts';
import { total } from '../../model/figures.ts';
import { sweep } from '../../movers/strays/sweep.ts';
import type { Admins } from '../../redis/admins.ts';
import { countDataKeys } from '../../redis/databases.ts';
import { scanEachNode } from './scan-each-node.ts';

/** Deletes or restores every node's stray keys, held ones included, as far as the request allows. The rest are held. */
export async function repairStrays(
  controller: ClusterController,
  admins: Admins,
  { strays }: Repair,
): Promise<RepairReport> {
  const results = await scanEachNode(controller, admins, async (id, workerOf) => {
    const result = await sweep(controller, workerOf, id, { order: strays ?? 'compare' });
    for (const owner of result.restored.keys()) {
      const { connection } = await workerOf(owner);
      const { databases } = controller.published;
      const keys = keysIn(await countDataKeys(connection, await connection.info('keyspace'), databases), databases);
      await controller.update((cluster) => withKeysRestored(cluster, owner, keys));
    }
    return result;
  });
  const held = results.flatMap(({ inPlace, setAside }) => [...inPlace.values(), ...setAside.values()]);
  return {
    deleted: total(results.map(({ deleted }) => deleted)),
    restored: total(results.flatMap(({ restored }) => [...restored.values()])),
    remaining: total(held.map(({ count }) => count)),
    examples: held.flatMap(({ examples }) => examples).slice(0, KEYS_NAMED),
  };
}
