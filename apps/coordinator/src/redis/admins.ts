import type { SecureContext } from 'node:tls';
import { SlotwiseError } from '@slotwise/protocol';
import type { AccessSettings } from '../model/settings.ts';
import { addressOf } from '../model/address.ts';
import { NotLeaderError } from '../model/lease.ts';
import type { ServerAddress } from '../model/servers.ts';
import { Connection } from './connection.ts';
import { loadTrust, readPassword } from './credentials.ts';
import { signIn } from './sign-in.ts';

const IDLE_MS = 30_000;

/**
 * Connections with the operator's credentials, one a node, made on demand. They look and manage users; keys are
 * changed only through a Worker, whose late commands can be cut off.
 */
export class Admins {
  readonly #entries = new Map<string, { connection: Promise<Connection>; idle: NodeJS.Timeout }>();
  readonly #trust: SecureContext;
  #closed = false;

  constructor(private readonly access: AccessSettings) {
    this.#trust = loadTrust(access);
  }

  async get(node: ServerAddress): Promise<Connection> {
    if (this.#closed) throw new NotLeaderError();
    const key = `${node.id} ${node.passwordFrom} ${node.url}`;
    const known = this.#entries.get(key);
    if (known) {
      known.idle.refresh();
      return known.connection;
    }
    const connection = this.open(node);
    const forget = () => {
      clearTimeout(entry.idle);
      if (this.#entries.get(key) === entry) this.#entries.delete(key);
    };
    const entry = { connection, idle: setTimeout(() => close(connection), IDLE_MS).unref() };
    this.#entries.set(key, entry);
    connection.then((open) => {
      // A scan keeps one connection for as long as the node's keys take.
      open.onUse = () => this.#entries.get(key) === entry && entry.idle.refresh();
      open.onClose(forget);
    }, forget);
    return connection;
  }

  /** A connection of the caller's own. The password is read anew each time, so a changed file takes effect. */
  async open(node: ServerAddress): Promise<Connection> {
    const address = { ...addressOf(node), trust: this.#trust };
    if (node.passwordFrom) {
      if (address.password) {
        throw new SlotwiseError('invalid-request', `Node ${node.id} has both a password in its URL and passwordFrom.`);
      }
      address.password = await readPassword(this.access, node.passwordFrom, `node ${node.id}`);
    }
    return signIn(node.id, address);
  }

  /** A connection to the same server as another user. */
  openAs(server: ServerAddress, username: string, password: string): Promise<Connection> {
    return Connection.open(server.id, { ...addressOf(server), trust: this.#trust, username, password });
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
