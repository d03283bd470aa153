// A server's numbered databases. The map shows that database 0 was not flushed, and in each other listed database a
// random stamp does. It is a field of the position's key there, so a flush or an eviction takes it along with the count.
import { SlotwiseError } from '@slotwise/protocol';
import { total } from './figures.ts';

export interface DatabaseKeys {
  database: number;
  keys: number;
}

/** A database that the cluster lists, or that still has our keys. Its `keys` leave those out. */
export interface ObservedDatabase extends DatabaseKeys {
  /** One that is `new` has had no stamp yet, and the server has too few databases for one that is `missing`. */
  state: 'stamped' | 'flushed' | 'new' | 'missing' | 'unlisted';
}

export const databasesThatAre = (
  { databases = [] }: { databases?: ObservedDatabase[] },
  ...states: ObservedDatabase['state'][]
): number[] => databases.filter(({ state }) => states.includes(state)).map(({ database }) => database);

export const keysIn = (counts: readonly DatabaseKeys[], listed: readonly number[]): number =>
  total(counts.map(({ database, keys }) => (listed.includes(database) ? keys : 0)));

export const unlistedAmong = (counts: readonly DatabaseKeys[], listed: readonly number[]): DatabaseKeys[] =>
  counts.filter(({ database }) => !listed.includes(database));

/** Such as "12 in database 3, 1,200 in database 5". */
export const describeKeys = (counts: readonly DatabaseKeys[]): string =>
  counts.map(({ database, keys }) => `${keys.toLocaleString('en')} in database ${database}`).join(', ');

/** Such as "database 3" or "databases 1, 2". */
export const describeDatabases = (databases: readonly number[]): string =>
  `${databases.length === 1 ? 'database' : 'databases'} ${databases.join(', ')}`;

export const lacksDatabase = (address: string, node: string, database: number | string): SlotwiseError =>
  new SlotwiseError(
    'node-unsupported',
    `The server ${address} of node ${node} has no database ${database}. Raise its setting databases.`,
  );

/** Throws if a server has too few databases for the cluster. */
export function assertNoneMissing(node: string, seen: { databases?: ObservedDatabase[]; acl: { address: string } }) {
  const [missing] = databasesThatAre(seen, 'missing');
  if (missing !== undefined) throw lacksDatabase(seen.acl.address, node, missing);
}
