import { messageOf, type StrayReport } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import { heldSlotsOf, KEYS_NAMED } from '../../decide/held-keys.ts';
import { compareWithOwner } from '../../movers/strays/compare.ts';
import { scanStrays } from '../../movers/strays/find.ts';
import { isSetAside } from '../../movers/strays/set-aside.ts';
import type { Admins } from '../../redis/admins.ts';
import { describeKey } from '../../redis/db-key.ts';
import { scanEachNode } from './scan-each-node.ts';

export async function checkStrays(controller: ClusterController, admins: Admins): Promise<StrayReport> {
  let keysScanned = 0;
  const nodes = await scanEachNode(controller, admins, async (id, workerOf) => {
    const published = controller.published;
    const held = heldSlotsOf(published.cluster, id);
    const found: StrayReport['nodes'][number] = {
      id,
      strays: 0,
      identical: 0,
      different: 0,
      missing: 0,
      held: 0,
      examples: [],
    };
    const note = (error: unknown) => {
      found.error ??= messageOf(error);
      return [];
    };
    try {
      const { connection } = await workerOf(id);
      for await (const { db, scanned, byOwner } of scanStrays(published, connection)) {
        keysScanned += scanned;
        for (const [owner, strays] of byOwner) {
          const keys = strays.map(({ name }) => name);
          found.strays += keys.length;
          found.held += strays.filter(({ name, slot }) => isSetAside(name) || held.has(slot)).length;
          found.examples.push(...strays.slice(0, KEYS_NAMED - found.examples.length).map(describeKey));
          const compared = workerOf(owner).then((worker) =>
            compareWithOwner(connection.in(db), worker.connection.in(db), keys),
          );
          for (const { comparison } of await compared.catch(note)) if (comparison) found[comparison]++;
        }
      }
    } catch (error) {
      note(error);
    }
    return found;
  });
  return { keysScanned, strays: nodes.reduce((sum, { strays }) => sum + strays, 0), nodes };
}
