// How many keys a server has in each of its numbered databases.
import { total } from './figures.ts';

export interface DatabaseKeys {
  database: number;
  keys: number;
}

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
