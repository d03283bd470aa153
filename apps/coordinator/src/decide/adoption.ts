// Which numbered databases a new cluster lists, and what its notes say of them.
import { databasesOf, homeSlot, type KeyMapping, type SlotTable, SPREAD_LIMITS, withSpread } from '@slotwise/placement';
import type { Purpose } from '@slotwise/protocol';
import { type DatabaseKeys, describeDatabases, describeKeys, unlistedAmong } from '../model/databases.ts';
import { firstOf } from '../model/figures.ts';

const NODES_NAMED = 10;

/** What is found on a node that is to make a new cluster. */
export interface FoundNode {
  id: string;
  /** Its databases with keys. */
  databases: DatabaseKeys[];
  /** The databases that its clients have selected. */
  selected: number[];
  /** Those of them in which every client is a trusted user. */
  ofTrusted: number[];
}

export interface Listing {
  keyMapping: KeyMapping;
  notes: string[];
}

const usedOn = ({ databases, selected }: FoundNode) => [...databases.map(({ database }) => database), ...selected];

/** The databases besides 0 that have keys or clients on any of these nodes, in ascending order. */
export const databasesInUse = (nodes: FoundNode[]): number[] =>
  [...new Set(nodes.flatMap(usedOn))].filter((database) => database > 0).sort((a, b) => a - b);

/** Says what a mapping whose databases were given leaves out. */
export function notesOnUnlisted(keyMapping: KeyMapping, nodes: FoundNode[]): string[] {
  const listed = databasesOf(keyMapping);
  return nodes.flatMap(({ id, databases, selected }) => {
    const withKeys = unlistedAmong(databases, listed);
    const withClients = [...new Set(selected)].filter((database) => !listed.includes(database));
    const found = [
      withKeys.length > 0 && `keys (${describeKeys(withKeys)})`,
      withClients.length > 0 && `clients (in ${describeDatabases(withClients.sort((a, b) => a - b))})`,
    ].filter(Boolean);
    return found.length > 0
      ? `Node ${id} has ${found.join(' and ')} outside the cluster's databases, which Slotwise never touches.`
      : [];
  });
}

interface NewCluster {
  keyMapping: KeyMapping;
  table: SlotTable;
  purpose: Purpose;
}

function whyNotWhole({ keyMapping, table, purpose }: NewCluster, nodes: FoundNode[], database: number) {
  if (purpose === 'cache') return 'A cache empties its databases after a restart. List it if its keys may be given up.';
  if (nodes.some(({ ofTrusted }) => ofTrusted.includes(database))) {
    return 'Its clients are trusted users, who would not follow its keys to another node. List it if they are to use Slotwise.';
  }
  // Another pool may shard it in its own way, and goes on writing to every server, wherever its keys are now.
  if (keyMapping.type === 'twemproxy' && nodes.length > 1) {
    return 'It may belong to another pool. If that has the same servers and hashing, make the cluster again with * as its spread.';
  }
  const owner = table[homeSlot(database)]!;
  const others = nodes.filter((node) => node.id !== owner && usedOn(node).includes(database)).map(({ id }) => id);
  if (others.length === 0) return undefined;
  return (
    `It has keys or clients on ${firstOf(others, NODES_NAMED)}, but as a whole it belongs on ${owner}. ` +
    `Make the cluster again once they have moved there or ${others[0]} has slot ${homeSlot(database)}, or with * as its spread if it is sharded like database 0.`
  );
}

/**
 * Lists, whole, each database in use that is where its home will be. `problems` says why some server cannot have a
 * database.
 */
export function listDatabasesInUse(
  cluster: NewCluster,
  nodes: FoundNode[],
  problems: ReadonlyMap<number, string> = new Map(),
): Listing {
  const { keyMapping } = cluster;
  const listed: number[] = [];
  const leftOut: string[] = [];
  for (const database of databasesInUse(nodes)) {
    const { databases: most, highestDatabase } = SPREAD_LIMITS;
    const reason =
      database > highestDatabase || listed.length + 1 >= most
        ? `A cluster has at most ${most} databases, none above ${highestDatabase}.`
        : (problems.get(database) ?? whyNotWhole(cluster, nodes, database));
    if (reason) leftOut.push(`Database ${database} is left out, and Slotwise never touches it. ${reason}`);
    else listed.push(database);
  }
  if (listed.length === 0) return { keyMapping, notes: leftOut };
  const note = `The cluster has ${describeDatabases(listed)} too, found with keys or clients. Each is whole: its keys stay together on one node.`;
  return {
    keyMapping: withSpread(keyMapping, Object.fromEntries(listed.map((database) => [database, []]))),
    notes: [note, ...leftOut],
  };
}
