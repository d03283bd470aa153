import type { MapNode } from '@slotwise/protocol/wire';
import { backoff, wait } from '../wait.ts';
import { ask } from '../connections/call.ts';
import { nameOf } from '../connections/call-errors.ts';
import { identityOf } from '../connections/node-connections.ts';
import { clock } from '../clock.ts';
import type { Timed } from '../connections/write-scheduler.ts';
import { ClientError, closedError } from '../errors.ts';
import { ExclusiveConnection } from './exclusive-connection.ts';
import type { Router } from './router.ts';

const IDLE_MS = 30_000;

interface Pool {
  node: MapNode;
  all: Set<ExclusiveConnection>;
  /** The most recently used is last, so that those at the front age out. */
  idle: { connection: ExclusiveConnection; since: number }[];
  waiters: Set<() => void>;
  /** When the map stopped naming this user or address. */
  outdatedAt?: number;
}

/** Connections that one caller has to itself, for blocking commands and WATCH. */
export class ExclusiveConnections implements Timed {
  readonly #pools = new Map<string, Pool>();
  #closed = false;

  constructor(private readonly router: Router) {
    router.scheduler.timed.add(this);
  }

  /** Whether the newest map routes the slot to this connection's user. Check it in the same turn as each send. */
  serves(connection: ExclusiveConnection, slot: number): boolean {
    const { topology, database } = this.router;
    return connection.isOpen && database.isListed && this.owns(connection, slot) && !topology.frozen[slot];
  }

  owns({ node }: ExclusiveConnection, slot: number): boolean {
    const owner = this.router.topology.ownerOf(slot);
    return owner === node || identityOf(owner) === identityOf(node);
  }

  /** Waits until the slot's owner answers a PING on the shared connection, following redirects as any call does. */
  async reach(slot: number, precedesWrite = false): Promise<void> {
    await ask(['ping'], (ping) => this.router.send(Object.assign(ping, { slot, extras: { precedesWrite } })));
  }

  /** Calls `use` in the very turn in which a connection is found to serve the slot. `use` must release it. */
  async lend<T>(slot: number, isForWrite: boolean, use: (connection: ExclusiveConnection) => Promise<T>): Promise<T> {
    const { commandTimeout, maxExclusiveConnections } = this.router.scheduler.settings;
    const deadline = clock() + commandTimeout;
    // The calls made before this one are on the shared connection, and a PING there comes back after them.
    const shared = this.router.connectionOf(slot);
    if (!shared?.isIdle || shared.doubts.exist) await this.reach(slot, isForWrite);
    for (let failures = 0; ;) {
      if (failures > 0 || !this.router.connectionOf(slot)) await this.reach(slot, isForWrite);
      if (this.#closed) throw closedError();
      const node = this.router.topology.ownerOf(slot);
      const pool = this.#poolOf(node);
      let connection = pool.idle.pop()?.connection;
      let trouble = 'its owner kept changing';
      let cause: Error | undefined;
      if (!connection && pool.all.size >= maxExclusiveConnections) {
        trouble = `all ${maxExclusiveConnections} (maxExclusiveConnections) are in use`;
        await new Promise<void>((resolve) => pool.waiters.add(resolve));
      } else if (!connection) {
        connection = this.#dial(pool);
        await connection.opened.catch((error: Error) => ((cause = error), wait(backoff(failures++, 1, 500))));
      }
      if (isForWrite && connection?.lacksConfirmedMark) {
        trouble = 'no replica confirmed it';
        await connection.confirmMark(deadline - commandTimeout).catch(() => (failures++, connection.close()));
      }
      if (connection && this.serves(connection, slot)) return use(connection);
      if (connection) this.release(connection);
      if (clock() < deadline) continue;
      const message = `No connection for slot ${slot} on ${nameOf(node)} within ${commandTimeout} ms: ${cause?.message ?? trouble}`;
      throw new ClientError('timeout', message, { node: node.id, slot, cause });
    }
  }

  release(connection: ExclusiveConnection): void {
    const pool = this.#pools.get(identityOf(connection.node));
    if (!pool || pool.outdatedAt || this.#closed || !connection.isOpen || !connection.isIdle) return connection.close();
    connection.timeoutMs = this.router.scheduler.settings.commandTimeout;
    pool.idle.push({ connection, since: clock() });
    wake(pool, 1);
  }

  #poolOf(node: MapNode): Pool {
    const pool = this.#pools.get(identityOf(node)) ?? { node, all: new Set(), idle: [], waiters: new Set() };
    this.#pools.set(identityOf(node), pool);
    return pool;
  }

  #dial(pool: Pool): ExclusiveConnection {
    const connection = new ExclusiveConnection(this.router, pool.node, 'extra');
    pool.all.add(connection);
    void connection.closed.then(() => {
      pool.all.delete(connection);
      wake(pool, 1);
    });
    return connection;
  }

  checkDeadlines(now: number): void {
    for (const [identity, pool] of this.#pools) {
      const node = this.router.topology.node(pool.node.id);
      const isCurrent = node && identityOf(node) === identity && this.router.database.isListed;
      pool.outdatedAt = isCurrent ? undefined : (pool.outdatedAt ?? now);
      while (pool.idle[0] && (pool.outdatedAt || now - pool.idle[0].since > IDLE_MS)) {
        pool.idle.shift()!.connection.close();
      }
      // The coordinator unblocks these at once, unless it cannot reach the node either.
      if (pool.outdatedAt && now - pool.outdatedAt > this.router.scheduler.settings.commandTimeout) {
        for (const connection of pool.all) connection.close(new Error('the node has been replaced'));
      }
      wake(pool, Infinity);
      if (pool.all.size === 0) this.#pools.delete(identity);
    }
  }

  /** Half-closes every connection, so that a reply on its way, such as a popped element, still reaches its caller. */
  async finish(): Promise<void> {
    this.#closed = true;
    const all = [...this.#pools.values()].flatMap((pool) => [...pool.all]);
    for (const connection of all) connection.finish();
    await Promise.all(all.map((connection) => connection.closed));
  }

  close(): void {
    this.#closed = true;
    for (const pool of this.#pools.values()) {
      for (const connection of pool.all) connection.close();
      wake(pool, Infinity);
    }
  }
}

function wake({ waiters }: Pool, count: number): void {
  for (const waiter of waiters) {
    if (count-- === 0) return;
    waiters.delete(waiter);
    waiter();
  }
}
