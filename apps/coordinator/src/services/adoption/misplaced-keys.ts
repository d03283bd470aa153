import { createKeyMapper, databasesOf, dependsOnSign, type KeyMapping, type SlotTable } from '@slotwise/placement';
import { inDatabase, keyText, RESERVED_PREFIX, SlotwiseError } from '@slotwise/protocol';
import pMap from 'p-map';
import { total } from '../../model/figures.ts';
import { type ServerAddress, SERVERS_AT_ONCE } from '../../model/servers.ts';
import { isSetAside, originalName } from '../../movers/strays/set-aside.ts';
import type { Admins } from '../../redis/admins.ts';
import type { Connection } from '../../redis/connection.ts';
import { inEachDatabase, isReserved, scanKeys } from '../../redis/scan.ts';
import { OUR_KEYS } from '../../redis/key-list.ts';

const NODES_NAMED = 10;

export interface Placement {
  keyMapping: KeyMapping;
  table: SlotTable;
}

/** How many of one node's keys belong on another node. */
export interface MisplacedKeys {
  node: string;
  seen: number;
  misplaced: number;
  example?: { key: string; db?: number; node: string; owner: string };
  /** How many more keys would be in place if the twemproxy mapping had the other `keyBytes`. It can be negative. */
  gainFromOtherSign: number;
}

export const otherSign = (keyBytes: 'signed' | 'unsigned'): typeof keyBytes =>
  keyBytes === 'signed' ? 'unsigned' : 'signed';

/** Scans the listed databases of each node to their end, or until it has seen `limit` keys there. */
export function findMisplacedKeys(
  admins: Admins,
  { keyMapping, table }: Placement,
  nodes: readonly ServerAddress[],
  limit = Infinity,
): Promise<MisplacedKeys[]> {
  const withOtherSign =
    keyMapping.type === 'twemproxy' && dependsOnSign(keyMapping.hash)
      ? { ...keyMapping, keyBytes: otherSign(keyMapping.keyBytes) }
      : undefined;

  async function scanDatabase(connection: Connection, survey: MisplacedKeys, until: number): Promise<void> {
    const { node, db } = connection;
    const mapper = createKeyMapper(keyMapping, db);
    const otherSignMapper = withOtherSign && createKeyMapper(withOtherSign, db);
    for await (const page of scanKeys(connection)) {
      for (const key of page) {
        if (isReserved(key) && !isSetAside(key)) {
          assertOurKey(node, db, key);
          continue;
        }
        const owner = table[mapper.slotOf(originalName(key))]!;
        survey.seen++;
        if ((owner !== node || isSetAside(key)) && survey.misplaced++ === 0)
          survey.example = { key: keyText(key), db: db || undefined, node, owner };
        if (otherSignMapper)
          survey.gainFromOtherSign += Number(table[otherSignMapper.slotOf(key)] === node) - Number(owner === node);
      }
      if (survey.seen >= until) break;
    }
  }

  async function scanNode(node: ServerAddress): Promise<MisplacedKeys> {
    const survey: MisplacedKeys = { node: node.id, seen: 0, misplaced: 0, gainFromOtherSign: 0 };
    const databases = await inEachDatabase(await admins.get(node), databasesOf(keyMapping));
    for (const connection of databases) await scanDatabase(connection, survey, survey.seen + limit / databases.length);
    return survey;
  }
  return pMap(nodes, scanNode, { concurrency: SERVERS_AT_ONCE });
}

function assertOurKey(node: string, db: number, key: Buffer): void {
  if (OUR_KEYS.includes(key.toString())) return;
  throw new SlotwiseError(
    'node-not-empty',
    `Node ${node} holds the key ${keyText(key)}${inDatabase(db)}, but names that begin with ${RESERVED_PREFIX} are reserved. Rename it first.`,
  );
}

/**
 * Scans nodes, and throws unless each of their keys is on the node that the table gives its slot. With `acceptStrays`
 * it gives the ids of the nodes that have other keys.
 */
export async function assertKeysInPlace(
  admins: Admins,
  placement: Placement,
  nodes: readonly ServerAddress[],
  acceptStrays = false,
): Promise<string[]> {
  const surveys = await findMisplacedKeys(admins, placement, nodes);
  const { keyMapping } = placement;
  const gain = total(surveys.map(({ gainFromOtherSign }) => gainFromOtherSign));
  if (keyMapping.type === 'twemproxy' && gain > 0) {
    throw new SlotwiseError(
      'node-not-empty',
      `The keys outside ASCII lie where a twemproxy that reads bytes as ${otherSign(keyMapping.keyBytes)} puts them. ` +
        'Nothing was changed. Try again, and {needs}.',
      { needs: { field: 'keyBytes', value: otherSign(keyMapping.keyBytes) } },
    );
  }
  const flawed = surveys.filter(({ misplaced }) => misplaced > 0);
  if (flawed.length === 0 || acceptStrays) return flawed.map(({ node }) => node);
  const named = flawed
    .slice(0, NODES_NAMED)
    .map(
      ({ node, misplaced, example }) =>
        `${misplaced.toLocaleString('en')} on ${node} (such as ${example!.key}${inDatabase(example!.db)})`,
    );
  const rest = flawed.length > NODES_NAMED ? `, and some on ${flawed.length - NODES_NAMED} more` : '';
  throw new SlotwiseError(
    'node-not-empty',
    `Some keys are not on the node that this table gives them: ${named.join(', ')}${rest}. Nothing was changed. ` +
      'To split a populated server, make it a cluster of one node, then add the others. ' +
      "To take over from twemproxy, run `slotwise import twemproxy` on its configuration. For servers that are sharded by Redis Cluster's slots, give each node its slots." +
      (flawed.some(({ example }) => example!.db)
        ? ' A database that spread leaves out is not judged, and never touched.'
        : ''),
  );
}
