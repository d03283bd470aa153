import { CamelCasePlugin, CompiledQuery, type Dialect, Kysely } from 'kysely';
import type { News } from '../model/store.ts';
import type { Queries, Tables } from './tables.ts';

/** All in which SQLite and PostgreSQL differ. The queries and the schema are written once, on top of it. */
export interface Driver {
  /** Names the database in messages, without its password. */
  readonly label: string;
  readonly queries: Queries;
  readonly words: SchemaWords;
  /** The statements that begin a transaction which writes, and one which reads a single instant. */
  readonly begin: { write: string; read: string };
  /** Only where several coordinators can use the database at once. */
  readonly sharing?: Sharing;
  /** Reads the number of schema steps that were made, and keeps others from making any until the transaction ends. */
  lockSchemaVersion(tx: Queries): Promise<number>;
  setSchemaVersion(tx: Queries, version: number): Promise<unknown>;
  /** Turns a failure of the database into an error for the operator, and gives any other back. */
  explain(error: unknown, wasCommitting: boolean): unknown;
  /** Runs a transaction if there is room for it. */
  withRoom<T>(transaction: () => Promise<T>, mayUseReserve: () => Promise<boolean>): Promise<T>;
  isFull(): boolean;
  close(): Promise<void>;
}

export interface SchemaWords {
  integer: string;
  /** A primary key that the database numbers, and never with the same number twice. */
  serial: string;
  bytes: string;
  strict: string;
}

export interface Sharing {
  leaseMs: number;
  /** On connections of their own with a short time-out, so that other work cannot keep a lease from being renewed. */
  leaseQueries: Queries;
  /** An expression for the database's clock, in milliseconds. */
  now: string;
  /** An expression that lets its statement commit without waiting for the disk. */
  skipFlush: string;
  /** A statement that tells every coordinator's listener. */
  notify(news: News): string;
  /** Best effort: a connection pooler may swallow the notifications. */
  listen(listener: (news: News) => void): void;
}

/** A stored document is not JSON. The parser's own message would quote it, and it may hold a password. */
export class DamagedDocumentError extends Error {}

export const queriesOn = (dialect: Dialect): Queries =>
  new Kysely<Tables>({ dialect, plugins: [new CamelCasePlugin()] });

/** Runs `work` in a transaction, and explains its failure. */
export async function transact<T>(driver: Driver, begin: string, work: (tx: Queries) => Promise<T>): Promise<T> {
  let isCommitting = false;
  const run = async (tx: Queries) => {
    try {
      await tx.executeQuery(CompiledQuery.raw(begin));
      const result = await work(tx);
      isCommitting = true;
      await tx.executeQuery(CompiledQuery.raw('COMMIT'));
      return result;
    } catch (error) {
      // The failure may have ended the transaction, or its connection, already.
      await tx.executeQuery(CompiledQuery.raw('ROLLBACK')).catch(() => {});
      throw error;
    }
  };
  try {
    return await driver.queries.connection().execute(run);
  } catch (error) {
    throw driver.explain(error, isCommitting);
  }
}
