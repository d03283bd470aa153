import { SlotwiseError } from '@slotwise/protocol';
import { total } from '../model/figures.ts';
import type { WorkerLogin } from '../model/servers.ts';
import type { Admins } from './admins.ts';
import { Connection, ignoreRefusal } from './connection.ts';
import { inEachDatabase, isReserved, scanKeys } from './scan.ts';
import { OUR_KEYS } from './key-list.ts';

/** The server frees the memory on another thread. */
const FLUSH_ALL_BUT = `#!lua flags=allow-oom
local dumps, deleted = {}, redis.call('DBSIZE') - redis.call('EXISTS', unpack(KEYS))
for _, key in ipairs(KEYS) do dumps[key] = redis.call('DUMP', key) end
redis.call('FLUSHDB', 'ASYNC')
for _, key in ipairs(KEYS) do
  if dumps[key] then redis.call('RESTORE', key, 0, dumps[key]) end
end
return deleted`;

/** Deletes keys through a worker's connection, and gives how many there were. */
export const unlink = async (connection: Connection, names: Buffer[]): Promise<number> =>
  names.length === 0 ? 0 : Number(await connection.callWith('UNLINK', names));

/** Lets a long job share a node with its clients. */
export interface Pace {
  /** How many keys to scan at once. */
  pageSize(): number;
  /** Resolves when the next batch may go; rejects when the job is to stop. */
  turn(mayHaveWritten: boolean): Promise<void>;
}

/** The only way that the coordinator changes users' keys: as an ACL user that the controller made for one task. */
export class Worker {
  readonly #connections: Connection[];

  private constructor(
    readonly connection: Connection,
    readonly login: WorkerLogin,
  ) {
    this.#connections = [connection];
  }

  static async open(admins: Admins, login: WorkerLogin): Promise<Worker> {
    let connection: Connection | undefined;
    try {
      connection = await admins.openAs(login.server, login.user, login.password);
      await login.confirmTerm();
      // Our reads are not to count as uses of a key. Redis 7.0 lacks this command.
      await connection.call('CLIENT', 'NO-TOUCH', 'ON').catch(ignoreRefusal);
      // A saved configuration can carry the user over a restart.
      if ((await connection.info('server')).run_id === login.runId) return new Worker(connection, login);
      throw new SlotwiseError('node-unreachable', `Node ${login.server.id} has just restarted.`);
    } catch (error) {
      connection?.close();
      await login.release();
      throw error;
    }
  }

  /** Opens a worker for as long as `work` takes. */
  static async use<T>(admins: Admins, login: WorkerLogin, work: (worker: Worker) => Promise<T>): Promise<T> {
    const worker = await Worker.open(admins, login);
    return work(worker).finally(() => worker.close());
  }

  get node(): string {
    return this.connection.node;
  }

  /** Another connection as the same user, which ends with this worker. */
  async connect(): Promise<Connection> {
    const connection = await Connection.open(this.node, this.connection.address);
    this.#connections.push(connection);
    if (!this.connection.isOpen) connection.close();
    await this.login.confirmTerm();
    return connection;
  }

  /** Deletes every key in these databases. Database 0 is last, so the map stays for as long as any old key does. */
  async empty(databases: readonly number[]): Promise<void> {
    for (const database of (await inEachDatabase(this.connection, databases)).reverse()) {
      if (await database.call('FLUSHDB', 'ASYNC').catch(ignoreRefusal)) continue;
      // Careful operators rename it away.
      for await (const page of scanKeys(database))
        await unlink(
          database,
          page.filter((key) => !isReserved(key)),
        );
    }
  }

  /**
   * Deletes everything but our own keys in these databases, each at one stroke, and gives how many keys that was, or
   * nothing if the node has no FLUSHDB.
   */
  async flush(databases: readonly number[]): Promise<number | undefined> {
    const flushes = (await inEachDatabase(this.connection, databases)).map((database) =>
      database.call('EVAL', FLUSH_ALL_BUT, OUR_KEYS.length, ...OUR_KEYS),
    );
    return Promise.all(flushes).then((counts) => total(counts.map(Number)), ignoreRefusal);
  }

  /** See `Connection.keepAlive`. */
  keepAlive(): void {
    for (const connection of this.#connections) connection.keepAlive();
  }

  /** Fails whatever is under way. */
  disconnect(): void {
    for (const connection of this.#connections) connection.close();
  }

  close(): Promise<void> {
    this.disconnect();
    return this.login.release();
  }
}
