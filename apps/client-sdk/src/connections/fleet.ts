import type { MapNode } from '@slotwise/protocol/wire';
import { backoff } from '../backoff.ts';
import type { Connection } from './connection.ts';
import { clock } from './switchboard.ts';

/** A connection that lived this long was healthy, so its successor is dialled at once. */
const HEALTHY_MS = 1000;

export interface FleetRules<C extends Connection> {
  /** A node gets a new connection when this changes. */
  identify(node: MapNode): string;
  dial(node: MapNode): C;
  /** The map no longer wants this connection. */
  dismiss(connection: C): void;
  onOpen?(connection: C): void;
  onDialFailed?(node: MapNode, error: Error): void;
}

interface Post<C> {
  identity: string;
  connection: C;
  timer?: NodeJS.Timeout;
}

export const addressOf = ({ host, port, tls }: MapNode): string => `${host} ${port} ${tls}`;

/** Everything that a data connection was checked against. */
export const identityOf = (node: MapNode): string => `${node.id} ${addressOf(node)} ${node.user} ${node.runId}`;

/** Keeps one connection to each node of the map, and dials again when one breaks. */
export class Fleet<C extends Connection> {
  readonly #posts = new Map<string, Post<C>>();

  constructor(private readonly rules: FleetRules<C>) {}

  /** The node's newest connection, which may be opening or closed. */
  get(id: string): C | undefined {
    return this.#posts.get(id)?.connection;
  }

  get all(): C[] {
    return Array.from(this.#posts.values(), (post) => post.connection);
  }

  follow(nodes: readonly MapNode[]): void {
    const wanted = new Map(nodes.map((node) => [node.id, this.rules.identify(node)]));
    const unwanted = [...this.#posts].filter(([id, post]) => wanted.get(id) !== post.identity);
    for (const [id, post] of unwanted) {
      this.#posts.delete(id);
      clearTimeout(post.timer);
    }
    for (const node of nodes) if (!this.#posts.has(node.id)) this.#dial(node, 0);
    for (const [, post] of unwanted) this.rules.dismiss(post.connection);
  }

  #dial(node: MapNode, failures: number): void {
    const connection = this.rules.dial(node);
    const post: Post<C> = { identity: this.rules.identify(node), connection };
    const isWanted = () => this.#posts.get(node.id) === post;
    let openedAt = Infinity;
    this.#posts.set(node.id, post);
    connection.opened.then(
      () => {
        openedAt = clock();
        if (isWanted() && connection.isOpen) this.rules.onOpen?.(connection);
      },
      (error: Error) => isWanted() && this.rules.onDialFailed?.(node, error),
    );
    void connection.closed.then(() => {
      if (!isWanted()) return;
      const streak = clock() - openedAt > HEALTHY_MS ? 0 : failures + 1;
      post.timer = setTimeout(() => this.#dial(node, streak), backoff(streak, 10, 1000));
    });
  }
}
