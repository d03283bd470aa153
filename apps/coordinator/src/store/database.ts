import { AsyncLocalStorage } from 'node:async_hooks';
import { closeSync, mkdirSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf, type Page, type PageQuery, SlotwiseError } from '@slotwise/protocol';
import Sqlite from 'better-sqlite3';
import { DiskReserve } from './disk-reserve.ts';
import { SCHEMA_STEPS } from './schema.ts';

const DATABASE_FILE = 'slotwise.db';
const RESERVE_FILE = 'slotwise.reserve';

const DISK_FAILURE = /FULL|IOERR/;
const DISK_ADVICE = 'its disk is full or failing, so this change was not made. Free some space, and try again';
const EXPLANATIONS: [RegExp, string][] = [
  [/BUSY/, 'another coordinator has it open'],
  [DISK_FAILURE, DISK_ADVICE],
  [
    /CORRUPT|NOTADB/,
    'it is damaged. Stop the coordinator, move its data folder aside, start it again and run slotwise restore',
  ],
];

function assertIntact(sqlite: Sqlite.Database): void {
  const verdict = sqlite.pragma('quick_check(1)', { simple: true }) as string;
  if (verdict !== 'ok') throw new Sqlite.SqliteError(verdict, 'SQLITE_CORRUPT');
}

/**
 * Runs the missing schema steps. It writes nothing to a current file, so that a coordinator can start on a full disk.
 */
export function upgrade(sqlite: Sqlite.Database, label: string): void {
  const version = sqlite.pragma('user_version', { simple: true }) as number;
  if (version > SCHEMA_STEPS.length) {
    throw new SlotwiseError(
      'storage-failed',
      `${label} has schema ${version}, and this Slotwise knows only ${SCHEMA_STEPS.length}. Run a newer one.`,
    );
  }
  const steps = sqlite.transaction(() => {
    for (const step of SCHEMA_STEPS.slice(version)) sqlite.exec(step);
    if (version < SCHEMA_STEPS.length) sqlite.pragma(`user_version = ${SCHEMA_STEPS.length}`);
  });
  steps.immediate();
}

function parseDocument<T>(text: string): T {
  try {
    return JSON.parse(text) as T;
  } catch {
    // The parser's own message quotes the text, which may hold a password.
    throw new Sqlite.SqliteError('A document is not JSON', 'SQLITE_CORRUPT');
  }
}

/** A write that waits to join the first transaction of some work. */
interface PendingWrite {
  write(): void;
  /** True once it is stored or the work has ended, so that tasks which the work left running do not store it. */
  done?: boolean;
}

/** The SQLite file, held under an exclusive lock for as long as it is open. A write is on disk when it returns. */
export class Database {
  readonly #sqlite: Sqlite.Database;
  readonly #statements = new Map<string, Sqlite.Statement>();
  readonly #file: string;
  readonly #pendingWrite = new AsyncLocalStorage<PendingWrite>();
  readonly #reserve: DiskReserve;
  #pendingWriteCount = 0;
  #wasFull: boolean;

  constructor(dir: string) {
    this.#file = join(dir, DATABASE_FILE);
    mkdirSync(dir, { recursive: true, mode: 0o700 });
    // The file is made private first, since it holds node credentials. SQLite gives its side files the same mode.
    closeSync(openSync(this.#file, 'a', 0o600));
    this.#sqlite = new Sqlite(this.#file, { timeout: 0 });
    try {
      this.#explained(() => this.#prepare());
      this.#reserve = new DiskReserve(join(dir, RESERVE_FILE));
    } catch (error) {
      this.#sqlite.close();
      throw error;
    }
    this.#wasFull = !this.#reserve.refill();
  }

  #prepare(): void {
    for (const setting of [
      'locking_mode = EXCLUSIVE',
      'journal_mode = WAL',
      'synchronous = FULL',
      'foreign_keys = ON',
    ]) {
      this.#sqlite.pragma(setting);
    }
    assertIntact(this.#sqlite);
    upgrade(this.#sqlite, this.#file);
  }

  #explained<T>(work: () => T): T {
    try {
      return work();
    } catch (cause) {
      if (!(cause instanceof Sqlite.SqliteError)) throw cause;
      const reason = EXPLANATIONS.find(([code]) => code.test(cause.code))?.[1] ?? messageOf(cause);
      throw new SlotwiseError('storage-failed', `Cannot use ${this.#file}: ${reason}.`, { cause });
    }
  }

  #statement(sql: string): Sqlite.Statement {
    if (!this.#statements.has(sql)) this.#statements.set(sql, this.#sqlite.prepare(sql));
    return this.#statements.get(sql)!;
  }

  run(sql: string, ...values: unknown[]): number {
    const run = () => this.#statement(sql).run(...values).changes;
    return this.#sqlite.inTransaction ? this.#explained(run) : this.transaction(run);
  }

  all<Row>(sql: string, ...values: unknown[]): Row[] {
    return this.#explained(() => this.#statement(sql).all(...values) as Row[]);
  }

  /** The JSON in the `doc` column of each row. */
  documents<T>(sql: string, ...values: unknown[]): T[] {
    return this.#explained(() => this.all<{ doc: string }>(sql, ...values).map(({ doc }) => parseDocument<T>(doc)));
  }

  /** One page of a query whose rows have a rising number `seq`, highest first. */
  page<Row>(sql: string, values: unknown[], { limit, cursor }: PageQuery): Page<Row> {
    const before = Number(cursor ?? Number.MAX_SAFE_INTEGER);
    if (!Number.isSafeInteger(before)) throw new SlotwiseError('invalid-request', "cursor must be a page's `next`.");
    const paged = `SELECT * FROM (${sql}) WHERE seq < ? ORDER BY seq DESC LIMIT ?`;
    const rows = this.all<Row & { seq: number }>(paged, ...values, before, limit + 1);
    return { items: rows.slice(0, limit), next: rows.length > limit ? String(rows[limit - 1]!.seq) : undefined };
  }

  /** As `page`, for the JSON in the `doc` column. */
  documentPage<T>(sql: string, values: unknown[], query: PageQuery): Page<T> {
    const { items, next } = this.page<{ doc: string }>(sql, values, query);
    return { items: items.map(({ doc }) => this.#explained(() => parseDocument<T>(doc))), next };
  }

  read<T>(work: () => T): Promise<T> {
    return new Promise((resolve) => resolve(work()));
  }

  write<T>(work: () => T, mayUseReserve?: () => boolean): Promise<T> {
    return new Promise((resolve) => resolve(this.transaction(work, mayUseReserve)));
  }

  isFull(): boolean {
    return (this.#wasFull &&= !this.#reserve.refill());
  }

  /** Once the disk is full, only a transaction that may use the reserve is tried, so that no other takes its room. */
  transaction<T>(work: () => T, mayUseReserve = () => false): T {
    if (this.#sqlite.inTransaction) return work();
    let cause: unknown;
    try {
      if (!this.isFull()) return this.#commit(work);
    } catch (error) {
      cause = (error as Error).cause;
      if (!(cause instanceof Sqlite.SqliteError && DISK_FAILURE.test(cause.code))) throw error;
      this.#wasFull = true;
    }
    if (mayUseReserve()) return this.#reserve.lend(() => this.#commit(work));
    throw new SlotwiseError('storage-failed', `Cannot use ${this.#file}: ${DISK_ADVICE}.`, { cause });
  }

  #commit<T>(work: () => T): T {
    const pending = this.#pendingWrite.getStore();
    const both = this.#sqlite.transaction(() => {
      const result = work();
      if (pending && !pending.done) pending.write();
      return result;
    });
    const result = this.#explained(() => both.immediate());
    if (pending) pending.done = true;
    return result;
  }

  /** Runs `work`, and runs `write` inside the first transaction that `work` commits. */
  async withFirstTransaction<T>(write: () => void, work: () => Promise<T>): Promise<T> {
    const pending: PendingWrite = { write };
    this.#pendingWriteCount++;
    try {
      return await this.#pendingWrite.run(pending, work);
    } finally {
      pending.done = true;
      // Tracking the asynchronous context slows every promise in the process.
      if (--this.#pendingWriteCount === 0) this.#pendingWrite.disable();
    }
  }

  close(): void {
    this.#reserve.close();
    this.#sqlite.close();
  }
}
