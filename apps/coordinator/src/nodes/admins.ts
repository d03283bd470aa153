import type { NodeInput } from '@slotwise/protocol';
import { type Address, parseAddress } from './address.ts';
import { Connection } from './connection.ts';

export type NodeRef = Pick<NodeInput, 'id' | 'url'>;

const IDLE_MS = 30_000;

export const addressOf = (node: NodeRef): Address => parseAddress(node.url, `node ${node.id}`);

/**
 * Connections with the operator's credentials, one a node, made on demand. They look and manage users; keys are
 * changed only through a Worker, whose late commands can be cut off.
 */
export class Admins {
  readonly #entries = new Map<string, { connection: Promise<Connection>; idle: NodeJS.Timeout }>();
  #closed = false;

  async get(node: NodeRef): Promise<Connection> {
    if (this.#closed) throw new Error('The coordinator is shutting down.');
    const key = `${node.id} ${node.url}`;
    const known = this.#entries.get(key);
    if (known) {
      known.idle.refresh();
      return known.connection;
    }
    const connection = Connection.open(node.id, addressOf(node));
    const forget = () => {
      clearTimeout(entry.idle);
      if (this.#entries.get(key) === entry) this.#entries.delete(key);
    };
    const entry = { connection, idle: setTimeout(() => close(connection), IDLE_MS).unref() };
    this.#entries.set(key, entry);
    connection.then((open) => open.onClose(forget), forget);
    return connection;
  }

  close(): void {
    this.#closed = true;
    for (const { connection } of this.#entries.values()) close(connection);
  }
}

function close(connection: Promise<Connection>): void {
  connection.then(
    (open) => open.close(),
    () => {},
  );
}
