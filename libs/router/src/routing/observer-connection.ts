import { ask, type Extras } from '../connections/call.ts';
import { Connection } from '../connections/connection.ts';
import { addressOf } from '../connections/node-connections.ts';
import type { Router } from './router.ts';

/** A connection to any one node as the observer user, which may not touch the application's keys. */
export class ObserverConnection {
  #connection: Connection | undefined;

  constructor(private readonly router: Router) {}

  /** Returns an open connection. A PING first finds a node that answers, and waits for the earlier calls to it. */
  async open(): Promise<Connection> {
    const { router } = this;
    const extras: Extras = {};
    await ask(['ping'], (ping) => router.send(Object.assign(ping, { extras })));
    const node = extras.sentTo!;
    let connection = this.#connection;
    if (!connection || connection.cause || (connection.isIdle && addressOf(connection.node) !== addressOf(node))) {
      connection?.close();
      connection = this.#connection = new Connection(router.scheduler, {
        node,
        role: 'observer',
        context: router.context,
      });
    }
    await connection.opened;
    return connection;
  }
}
