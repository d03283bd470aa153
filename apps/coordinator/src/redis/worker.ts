import { randomBytes } from 'node:crypto';
import { Connection, ReplyError } from './connection.ts';
import { packKeys } from './key-list.ts';
import { isReserved, scanKeys } from './scan.ts';
import { deleteUsers, listUsers, passwordRule, workerPrefix } from './users.ts';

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

/**
 * The only way that the coordinator changes users' keys: as an ACL user made for one attempt. Opening a worker first
 * deletes the earlier ones, so a command of theirs that is still on its way can never overwrite newer data.
 * Hold the cluster's data lock for as long as one is open.
 */
export class Worker {
  readonly #connections: Connection[];

  private constructor(
    readonly connection: Connection,
    private readonly admin: () => Promise<Connection>,
  ) {
    this.#connections = [connection];
  }

  static async open(admin: () => Promise<Connection>, clusterId: string): Promise<Worker> {
    const session = await admin();
    const prefix = workerPrefix(clusterId);
    await deleteUsers(
      session,
      (await listUsers(session)).filter(({ name }) => name.startsWith(prefix)),
    );
    const username = prefix + randomBytes(6).toString('hex');
    const password = randomBytes(24).toString('hex');
    await session.call('ACL', 'SETUSER', username, 'on', passwordRule(password), '~*', '&*', '+@all');
    const connection = await Connection.open(session.node, { ...session.address, username, password });
    // Our reads are not to count as uses of a key. Redis 7.0 lacks this command.
    await connection.call('CLIENT', 'NO-TOUCH', 'ON').catch((error) => {
      if (!(error instanceof ReplyError)) throw error;
    });
    return new Worker(connection, admin);
  }

  get node(): string {
    return this.connection.node;
  }

  /** Another connection as the same user, which ends with this worker. */
  async connect(): Promise<Connection> {
    const connection = await Connection.open(this.node, this.connection.address);
    this.#connections.push(connection);
    return connection;
  }

  /** Deletes keys listed by `packKeys`, and gives how many there were. */
  async unlink(packed: Buffer): Promise<number> {
    return Number(await this.connection.call('EVAL', UNLINK, 0, packed));
  }

  /** Deletes every key that is `doomed` and not reserved, and gives how many there were. */
  async purge(doomed: (key: Buffer) => boolean, pace?: Pace): Promise<number> {
    let deleted = 0;
    for await (const page of scanKeys(this.connection, pace && (() => pace.pageSize()))) {
      const keys = page.filter((key) => doomed(key) && !isReserved(key));
      if (keys.length > 0) deleted += await this.unlink(packKeys(keys));
      await pace?.turn();
    }
    return deleted;
  }

  /** Fails whatever is under way. */
  disconnect(): void {
    for (const connection of this.#connections) connection.close();
  }

  /** Also deletes the user where the node answers; otherwise the next worker does. */
  async close(): Promise<void> {
    this.disconnect();
    const name = this.connection.address.username!;
    await this.admin()
      .then((session) => deleteUsers(session, [{ name, active: true }]))
      .catch(() => {});
  }
}
