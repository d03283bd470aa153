import { createKeyMapper, type KeyMapping, type SlotTable } from '@slotwise/placement';
import { keyText, RESERVED_PREFIX, SlotwiseError } from '@slotwise/protocol';
import type { Admins } from '../../redis/admins.ts';
import { type ServerAddress, SERVERS_AT_ONCE } from '../../model/servers.ts';
import pMap from 'p-map';
import { isReserved, scanKeys } from '../../redis/scan.ts';
import { OUR_KEYS } from '../../redis/stored-map.ts';

const NODES_NAMED = 10;

/** Scans nodes, and throws unless each of their keys is on the node that the table gives its slot. */
export async function assertKeysInPlace(
  admins: Admins,
  keyMapping: KeyMapping,
  table: SlotTable,
  nodes: readonly ServerAddress[],
): Promise<void> {
  const mapper = createKeyMapper(keyMapping);
  const findMisplaced = async (node: ServerAddress) => {
    let misplaced = 0;
    let example = '';
    for await (const page of scanKeys(await admins.get(node))) {
      for (const key of page) {
        if (!isReserved(key)) {
          if (table[mapper.slotOf(key)] !== node.id && misplaced++ === 0) example = keyText(key);
        } else if (!OUR_KEYS.includes(key.toString())) {
          throw new SlotwiseError(
            'node-not-empty',
            `Node ${node.id} holds the key ${keyText(key)}, but names that begin with ${RESERVED_PREFIX} are reserved. Rename it first.`,
          );
        }
      }
    }
    return misplaced === 0 ? [] : `${misplaced.toLocaleString('en')} on ${node.id} (such as ${example})`;
  };
  const complaints = (await pMap(nodes, findMisplaced, { concurrency: SERVERS_AT_ONCE })).flat();
  if (complaints.length === 0) return;
  const rest = complaints.length > NODES_NAMED ? `, and some on ${complaints.length - NODES_NAMED} more` : '';
  throw new SlotwiseError(
    'node-not-empty',
    `Some keys are not on the node that this table gives them: ${complaints.slice(0, NODES_NAMED).join(', ')}${rest}. Nothing was changed. ` +
      'To split a populated server, make it a cluster of one node, then add the others. ' +
      'To adopt servers that are sharded already, give each node its slots.',
  );
}
