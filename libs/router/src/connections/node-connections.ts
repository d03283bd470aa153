import type { MapNode } from '@slotwise/protocol/wire';
import { backoff } from '../wait.ts';
import { Connection } from './connection.ts';
import { clock } from '../clock.ts';

/** A connection that lived this long was healthy, so its successor is dialled at once. */
const HEALTHY_MS = 1000;

export interface DialRules<C extends Connection> {
  /** Returns a string that identifies the node's connection. When it changes, the node gets a new connection. */
  identify(node: MapNode): string;
  dial(node: MapNode): C;
  /** Is called when the map has dropped the connection's node, or changed its identity. */
  dismiss(connection: C): void;
  onOpen?(connection: C): void;
  onDialFailed?(node: MapNode, error: Error): void;
}

interface Entry<C> {
  identity: string;
  connection: C;
  timer?: NodeJS.Timeout;
}

export const addressOf = ({ host, port, tls }: MapNode): string => `${host} ${port} ${tls}`;

/** Joins all that the handshake of a data connection checks. A change in any of it calls for a new connection. */
export const identityOf = (node: MapNode): string => `${node.id} ${addressOf(node)} ${node.user} ${node.runId}`;

/** Keeps one connection to each node of the map, and dials again when one breaks. */
export class NodeConnections<C extends Connection> {
  /** Every connection that has not closed, dismissed ones included. */
  readonly live = new Set<C>();
  readonly #entries = new Map<string, Entry<C>>();

  constructor(private readonly rules: DialRules<C>) {}

  /** The node's newest connection, which may be opening or closed. */
  get(id: string): C | undefined {
    return this.#entries.get(id)?.connection;
  }

  get all(): C[] {
    return Array.from(this.#entries.values(), (entry) => entry.connection);
  }

  setNodes(nodes: readonly MapNode[]): void {
    const wanted = new Map(nodes.map((node) => [node.id, this.rules.identify(node)]));
    const unwanted = [...this.#entries].filter(([id, entry]) => wanted.get(id) !== entry.identity);
    for (const [id, entry] of unwanted) {
      this.#entries.delete(id);
      clearTimeout(entry.timer);
    }
    for (const node of nodes) if (!this.#entries.has(node.id)) this.#dial(node, 0);
    for (const [, entry] of unwanted) this.rules.dismiss(entry.connection);
  }

  #dial(node: MapNode, failures: number): void {
    const connection = this.rules.dial(node);
    const entry: Entry<C> = { identity: this.rules.identify(node), connection };
    const isWanted = () => this.#entries.get(node.id) === entry;
    let openedAt = Infinity;
    this.#entries.set(node.id, entry);
    this.live.add(connection);
    connection.opened.then(
      () => {
        openedAt = clock();
        if (isWanted() && connection.isOpen) this.rules.onOpen?.(connection);
      },
      (error: Error) => isWanted() && this.rules.onDialFailed?.(node, error),
    );
    void connection.closed.then(() => {
      this.live.delete(connection);
      if (!isWanted()) return;
      const streak = clock() - openedAt > HEALTHY_MS ? 0 : failures + 1;
      entry.timer = setTimeout(() => this.#dial(node, streak), backoff(streak, 10, 1000));
    });
  }
}
