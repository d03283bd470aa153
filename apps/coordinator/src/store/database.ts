import { AsyncLocalStorage } from 'node:async_hooks';
import { NotLeaderError, type TermId } from '../model/lease.ts';
import { UnknownOutcomeError } from '../model/store.ts';
import { type Driver, transact } from './driver.ts';
import { prepare } from './prepared-query.ts';
import { upgradeSchema } from './schema.ts';
import type { Queries, Tables } from './tables.ts';

type Work<T> = (queries: Queries) => Promise<T>;

/** A write, such as a request's audit entry, that is to be stored in the first transaction that some work commits. */
interface PendingWrite {
  write(tx: Queries, mayBeStored: boolean): Promise<void>;
  /** It was part of a transaction whose outcome is unknown. */
  mayBeStored?: boolean;
  /** True once it is stored or the work has ended. Background tasks that the work started must not store it again. */
  done?: boolean;
  /** Who asked for the work, until it has ended. */
  actor?: string;
}

interface WriteOptions {
  /** The leader's term in which the write was decided, if that is not the present one. */
  term?: TermId;
  mayUseReserve?: Work<boolean>;
}

/** SQLite or PostgreSQL. Only the holder of the latest term can write, and a write is durable once it resolves. */
export class Database {
  /** The term that this process took last, and how many writes the database has acknowledged in all. */
  leadership: { term: TermId; writes: number } = { term: { number: -1, holder: '' }, writes: 0 };
  readonly #pendingWrite = new AsyncLocalStorage<PendingWrite>();
  #pendingWriteCount = 0;
  readonly #cache = new Map<string, Promise<unknown>>();
  readonly #countWrite: ReturnType<typeof prepareCountWrite>;

  private constructor(readonly driver: Driver) {
    this.#countWrite = prepareCountWrite(driver.queries);
  }

  static async open(driver: Driver): Promise<Database> {
    try {
      await upgradeSchema(driver);
      return new Database(driver);
    } catch (error) {
      await driver.close();
      throw error;
    }
  }

  async read<T>(work: Work<T>, queries = this.driver.queries): Promise<T> {
    try {
      return await work(queries);
    } catch (error) {
      throw this.driver.explain(error, false);
    }
  }

  /**
   * Like `read`, but keeps a row that it finds until the next write. Another coordinator may write to a shared
   * database, so that is asked every time.
   */
  readCached<T>(key: string, work: Work<T | undefined>): Promise<T | undefined> {
    if (this.driver.sharing) return this.read(work);
    const cached = this.#cache.get(key) as Promise<T | undefined> | undefined;
    if (cached) return cached;
    // The promise is cached, and not its result, so that a write which ends meanwhile discards it.
    const reading = this.read(work);
    this.#cache.set(key, reading);
    const forget = () => this.#cache.delete(key);
    reading.then((row) => row ?? forget(), forget);
    return reading;
  }

  /** Every query of `work` sees the same instant. */
  readSnapshot<T>(work: Work<T>): Promise<T> {
    return transact(this.driver, this.driver.begin.read, work);
  }

  write<T>(work: Work<T>, { term = this.leadership.term, mayUseReserve }: WriteOptions = {}): Promise<T> {
    const pending = this.#pendingWrite.getStore();
    return this.driver.withDiskSpace(
      () => this.#commit(work, term, pending),
      async () => mayUseReserve !== undefined && this.read(mayUseReserve),
    );
  }

  async #commit<T>(work: Work<T>, term: TermId, pending: PendingWrite | undefined): Promise<T> {
    const { leadership } = this;
    let joined: PendingWrite | undefined;
    try {
      const { result, writes } = await transact(this.driver, this.driver.begin.write, async (tx) => {
        const [counted] = await this.#countWrite(tx, {
          term: term.number,
          holder: term.holder,
          writes: leadership.writes,
        });
        if (!counted) throw new NotLeaderError();
        const result = await work(tx);
        if (pending && !pending.done) {
          joined = Object.assign(pending, { done: true });
          await pending.write(tx, pending.mayBeStored ?? false);
        }
        return { result, writes: counted.writes };
      });
      leadership.writes = Math.max(leadership.writes, writes);
      return result;
    } catch (error) {
      if (joined) Object.assign(joined, { done: false }, error instanceof UnknownOutcomeError && { mayBeStored: true });
      throw error;
    } finally {
      this.#cache.clear();
    }
  }

  /** Who asked for the work that the caller is part of, if anyone did. */
  get actor(): string | undefined {
    return this.#pendingWrite.getStore()?.actor;
  }

  /** Runs `work`, and runs `write` inside the first transaction that `work` commits. */
  async withFirstTransaction<T>(write: PendingWrite['write'], work: () => Promise<T>, actor?: string): Promise<T> {
    const pending: PendingWrite = { write, actor };
    this.#pendingWriteCount++;
    try {
      return await this.#pendingWrite.run(pending, work);
    } finally {
      pending.done = true;
      pending.actor = undefined;
      // Tracking the asynchronous context slows every promise in the process.
      if (--this.#pendingWriteCount === 0) this.#pendingWrite.disable();
    }
  }
}

/**
 * Every write begins with this query. It finds no row if another term has begun, or if the database has lost
 * acknowledged writes. Its row lock makes writes take turns, and keeps a new term from beginning meanwhile.
 */
const prepareCountWrite = (queries: Queries) =>
  prepare<Omit<Tables['leadership'], 'secret'>, { writes: number }>((parameter) =>
    queries
      .updateTable('leadership')
      .set((eb) => ({ writes: eb('writes', '+', 1) }))
      .where('term', '=', parameter('term'))
      .where('holder', '=', parameter('holder'))
      .where('writes', '>=', parameter('writes'))
      .returning('writes'),
  );
