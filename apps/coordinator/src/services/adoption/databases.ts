import pMap from 'p-map';
import { databasesInUse, type FoundNode, type Listing, listDatabasesInUse } from '../../decide/adoption.ts';
import type { Cluster, PlacedNode } from '../../model/records.ts';
import { SERVERS_AT_ONCE } from '../../model/servers.ts';
import type { Admins } from '../../redis/admins.ts';
import { readOtherClients } from '../../redis/clients.ts';
import { problemOnNodes } from '../../redis/databases.ts';
import type { Inspection } from '../../redis/inspect.ts';
import type { Placement } from './misplaced-keys.ts';

/** Adds to the nodes' inspections which databases their clients are in. */
export function findDatabases(
  admins: Admins,
  nodes: PlacedNode[],
  inspections: Inspection[],
  trustedUsers: string[] = [],
): Promise<FoundNode[]> {
  const find = async (node: PlacedNode, index: number) => {
    const clients = (await readOtherClients(await admins.get(node))).filter(({ activity }) => activity !== 'replica');
    const selected = [...new Set(clients.map(({ database }) => database))];
    const ofOthers = new Set(clients.flatMap(({ user, database }) => (trustedUsers.includes(user) ? [] : database)));
    const ofTrusted = selected.filter((database) => !ofOthers.has(database));
    return { id: node.id, databases: inspections[index]!.databases, selected, ofTrusted };
  };
  return pMap(nodes, find, { concurrency: SERVERS_AT_ONCE });
}

/** Chooses the databases of a cluster whose request names none. */
export async function chooseDatabases(
  admins: Admins,
  placement: Placement & Pick<Cluster, 'purpose'>,
  nodes: PlacedNode[],
  found: FoundNode[],
): Promise<Listing> {
  const problems = new Map<number, string>();
  for (const database of databasesInUse(found)) {
    const problem = await problemOnNodes(admins, nodes, [database]);
    if (problem) problems.set(database, problem.message);
  }
  return listDatabasesInUse(placement, found, problems);
}
