import { parseSlots } from '@slotwise/placement';
import { keyText, messageOf, type StrayReport } from '@slotwise/protocol';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import type { Admins } from '../../redis/admins.ts';
import { eachNode } from './each-node.ts';
import { classify, EXAMPLES, scanStrays } from './find.ts';

export async function checkStrays(controller: ClusterController, admins: Admins): Promise<StrayReport> {
  let keysScanned = 0;
  const nodes = await eachNode(controller, admins, async (id, workers) => {
    const published = controller.published;
    const held = new Set(published.cluster.holds.flatMap(({ node, slots }) => (node === id ? parseSlots(slots) : [])));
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
      const { connection } = await workers(id);
      for await (const { scanned, byOwner } of scanStrays(published, connection)) {
        keysScanned += scanned;
        for (const [owner, keys] of byOwner) {
          found.strays += keys.length;
          found.held += keys.filter((key) => held.has(published.mapper.slotOf(key))).length;
          found.examples.push(...keys.slice(0, EXAMPLES - found.examples.length).map(keyText));
          const kinds = workers(owner).then((worker) => classify(connection, worker.connection, keys));
          for (const kind of await kinds.catch(note)) if (kind) found[kind]++;
        }
      }
    } catch (error) {
      note(error);
    }
    return found;
  });
  return { keysScanned, strays: nodes.reduce((sum, { strays }) => sum + strays, 0), nodes };
}
