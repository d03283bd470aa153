import type { CheckPort } from '../../controller/task-ports.ts';
import { keyInTheWay, whyNoRemap } from '../../decide/remap.ts';
import { primaryAddress } from '../../model/address.ts';
import { nodeOf } from '../../model/cluster.ts';
import type { Remap } from '../../model/records.ts';
import type { Admins } from '../../redis/admins.ts';
import { describeKey } from '../../redis/db-key.ts';
import { ChangedNames } from '../changed-names.ts';
import { checkEachNode, type Concern } from './preflight-context.ts';

/** A plan looks through no more keys than this in a database, on all nodes together. The migration looks through every key. */
const KEYS_SEARCHED = 200_000;

/** Finds what stands in the way of a change of the key mapping. */
export async function mappingObstacles({ record }: CheckPort, admins: Admins, remap: Remap): Promise<Concern[]> {
  const message = whyNoRemap(record);
  if (message) return [{ verdict: 'fail', message }];
  if (!remap.mustBeUnused) return [];
  const names = new ChangedNames(remap);
  const owners = record.nodes.flatMap(({ id, slots }) => (slots === '' ? [] : id));
  const concerns = await checkEachNode(owners, async (node) => {
    const admin = await admins.get(primaryAddress(nodeOf(record, node)));
    const key = await names.find(admin, { limit: KEYS_SEARCHED / owners.length });
    return key ? [{ verdict: 'fail', node, message: keyInTheWay(describeKey(key), node) }] : [];
  });
  return concerns.slice(0, 1);
}
