import { inDatabase, keyText } from '@slotwise/protocol';

/** A key is a database and a name. The same name can be in several databases, with other values and slots. */
export interface DbKey {
  db: number;
  name: Buffer;
}

/** A key as a string, for a Set or Map, or for another thread: one character for its database, then one a byte. */
export const idOf = ({ db, name }: DbKey): string => String.fromCharCode(db) + name.toString('latin1');

export const keyOfId = (id: string): DbKey => ({ db: id.charCodeAt(0), name: Buffer.from(id.slice(1), 'latin1') });

/** The keys of these names in one database. */
export const keysNamed = (db: number, names: readonly Buffer[]): DbKey[] => names.map((name) => ({ db, name }));

/** The names of these keys, by their database. */
export function namesByDatabase(keys: readonly DbKey[]): Map<number, Buffer[]> {
  const sorted = new Map<number, Buffer[]>();
  for (const { db, name } of keys) if (!sorted.get(db)?.push(name)) sorted.set(db, [name]);
  return sorted;
}

export const describeKey = ({ db, name }: DbKey): string => keyText(name) + inDatabase(db);
