import { CamelCasePlugin, CompiledQuery, type Dialect, Kysely } from 'kysely';
import type { News } from '../model/store.ts';
import type { Queries, Tables } from './tables.ts';

/** Everything that differs between SQLite and PostgreSQL. The queries and the schema are written once, on top of it. */
export interface Driver {
  /** Names the database in messages, without its password. */
  readonly label: string;
  readonly queries: Queries;
  readonly keywords: SqlKeywords;
  /** The statements that begin a transaction which writes, and one which reads a single instant. */
  readonly begin: { write: string; read: string };
  /** It is present only if several coordinators can use the database at once. */
  readonly sharing?: SharedFeatures;
  /** Reads the schema's version, and keeps other coordinators from upgrading it until the transaction ends. */
  lockSchemaVersion(tx: Queries): Promise<number>;
  setSchemaVersion(tx: Queries, version: number): Promise<unknown>;
  /** Turns a failure of the database into an error for the operator, and gives any other back. */
  explain(error: unknown, wasCommitting: boolean): unknown;
  /** Runs a transaction, unless the disk is full and the transaction may not use the reserve. */
  withDiskSpace<T>(transaction: () => Promise<T>, mayUseReserve: () => Promise<boolean>): Promise<T>;
  isFull(): boolean;
  close(): Promise<void>;
}

export interface SqlKeywords {
  integer: string;
  /** A primary key that the database numbers, and never with the same number twice. */
  serial: string;
  bytes: string;
  strict: string;
}

export interface SharedFeatures {
  leaseMs: number;
  /**
   * These queries have their own connections and a short time-out, so that other work cannot delay a lease's renewal.
   */
  leaseQueries: Queries;
  /** An expression for the database's clock, in milliseconds. */
  now: string;
  /** An expression that lets its statement commit without waiting for the disk. */
  skipFlush: string;
  /** A statement that tells every coordinator's listener. */
  notify(news: News): string;
  /** Listens for `notify`. A connection pooler may swallow notifications, so nothing may depend on them. */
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
