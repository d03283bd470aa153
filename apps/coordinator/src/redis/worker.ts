import { SlotwiseError } from '@slotwise/protocol';
import type { WorkerLogin } from '../model/servers.ts';
import type { Admins } from './admins.ts';
import { Connection, ReplyError } from './connection.ts';
import { packKeys } from './key-list.ts';
import { isReserved, scanKeys } from './scan.ts';

const UNLINK = `#!lua flags=allow-oom
local keys, deleted = cmsgpack.unpack(ARGV[1]), 0
for from = 1, #keys, 1000 do
  deleted = deleted + redis.call('UNLINK', unpack(keys, from, math.min(from + 999, #keys)))
end
return deleted`;

/** Lets a long job share a node with its clients. */
export interface Pace {
  /** How many keys to scan at once. */
  pageSize(): number;
  /** Resolves when the next batch may go; rejects when the job is to stop. */
  turn(): Promise<void>;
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
      await connection.call('CLIENT', 'NO-TOUCH', 'ON').catch((error) => {
        if (!(error instanceof ReplyError)) throw error;
      });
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
    await this.login.confirmTerm();
    return connection;
  }

  /** Deletes keys listed by `packKeys`, and gives how many there were. */
  async unlink(packed: Buffer): Promise<number> {
    return Number(await this.connection.call('EVAL', UNLINK, 0, packed));
  }

  /** Deletes every key that is not reserved. */
  async deleteAllKeys(): Promise<void> {
    for await (const page of scanKeys(this.connection))
      await this.unlink(packKeys(page.filter((key) => !isReserved(key))));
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
