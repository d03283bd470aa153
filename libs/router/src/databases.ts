import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import {
  createKeyMapper,
  databasesOf,
  homeSlot,
  isWhole,
  type KeyMapper,
  type KeyMapping,
  spreadPatterns,
} from '@slotwise/placement';
import type { Argument } from '@slotwise/resp';
import { arityError, ClientError, invalidArgumentError } from './errors.ts';

/** How one database's keys become slots. Successive maps share this object for as long as that stays the same. */
export interface Database {
  /** A digest of the database's number and of all that its slots depend on. It is the same in every client. */
  readonly id: string;
  readonly isListed: boolean;
  /** The slot of every key, if the database is whole. */
  readonly onlySlot: number | undefined;
  /** Throws if the database is not listed. */
  readonly slotOf: KeyMapper['slotOf'];
}

const isListed = (mapping: KeyMapping, db: number): boolean => spreadPatterns(mapping, db) !== undefined;

export const unlistedError = (db: number) =>
  new ClientError(
    'unsupported-command',
    `The cluster does not list database ${db}. Add it to \`spread\` in the cluster's key mapping, or use another.`,
  );

/** Reads the argument of SELECT. The errors have Redis's texts. */
export function selectedBy(args: Argument[]): number {
  if (args.length !== 1) throw arityError('select');
  if (!/^(0|-?[1-9]\d{0,9})$/.test(String(args[0])))
    throw invalidArgumentError('ERR value is not an integer or out of range');
  return Number(String(args[0]));
}

function idOf({ spread, ...rule }: KeyMapping, db: number): string {
  const patterns = spreadPatterns({ spread }, db);
  const facts = JSON.stringify([db, patterns, patterns?.length ? rule : null]);
  return createHash('sha1').update(facts).digest('base64url').slice(0, 11);
}

function describe(mapping: KeyMapping, db: number, id: string): Database {
  const refuse = () => {
    throw unlistedError(db);
  };
  return {
    id,
    isListed: isListed(mapping, db),
    onlySlot: isWhole(mapping, db) ? homeSlot(db) : undefined,
    slotOf: isListed(mapping, db) ? createKeyMapper(mapping, db).slotOf : refuse,
  };
}

/** The databases of one key mapping. Each is laid out on its first use. */
export class Databases {
  readonly listed: number[];
  readonly #used = new Map<number, Database>();

  constructor(
    readonly mapping: KeyMapping,
    previous?: Databases,
  ) {
    this.listed = databasesOf(mapping);
    for (const [db, database] of previous ? previous.#used : [])
      if (database.id === idOf(mapping, db)) this.#used.set(db, database);
  }

  /** The databases under other groups and patterns, which may be the same. */
  under({ groups, spread }: Pick<KeyMapping, 'groups' | 'spread'>): Databases {
    const isSame = isDeepStrictEqual([groups, spread], [this.mapping.groups, this.mapping.spread]);
    return isSame ? this : new Databases({ ...this.mapping, groups, spread }, this);
  }

  has(db: number): boolean {
    return isListed(this.mapping, db);
  }

  get(db: number): Database {
    let database = this.#used.get(db);
    if (!database) this.#used.set(db, (database = describe(this.mapping, db, idOf(this.mapping, db))));
    return database;
  }
}
