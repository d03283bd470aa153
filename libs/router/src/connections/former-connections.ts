import type { MapNode } from '@slotwise/protocol/wire';
import type { Connection } from './connection.ts';
import type { MapSource } from './write-scheduler.ts';

/** A server that forbids or lacks CLIENT KILL would answer the same again. */
const CANNOT_KILL = /^(NOPERM|ERR) /;

interface Remains {
  runId: string;
  /** The server's ids of the connections that closed with a write unanswered. */
  clientIds: Set<string>;
  /** The ids of the marks that can be deleted, by their database. */
  spentMarks: Map<number, string[]>;
}

/**
 * What a client's closed connections have left on each node, for the next connection to clear up. A write that got no
 * reply may still be in a kernel's or a relay's buffer, and would run whenever the network lets it through.
 */
export class FormerConnections {
  /** These are told of a server that must get no more calls until `endLateWriters` has run there. */
  readonly watchers = new Set<(node: MapNode) => void>();
  readonly #byNode = new Map<string, Remains>();

  constructor(private readonly maps: MapSource) {}

  /** A mark follows the data to the node's next server, but a client id means nothing there. */
  #remainsOn({ id, runId }: MapNode): Remains {
    let remains = this.#byNode.get(id);
    if (remains?.runId !== runId) {
      remains = { runId, clientIds: new Set(), spentMarks: remains?.spentMarks ?? new Map<number, string[]>() };
      this.#byNode.set(id, remains);
    }
    return remains;
  }

  addLateWriter(node: MapNode, clientId: string): void {
    if (this.maps.topology.node(node.id)?.runId !== node.runId) return;
    this.#remainsOn(node).clientIds.add(clientId);
    for (const watcher of this.watchers) watcher(node);
  }

  /** Has the server close the late writers. Only the observer may, so a new connection signs in as it for a moment. */
  async endLateWriters({ node, user, ask }: Connection): Promise<void> {
    const { clientIds } = this.#remainsOn(node);
    const ids = [...clientIds];
    if (ids.length === 0) return;
    const { password } = this.maps.credentials;
    const kill = (id: string) =>
      ask('client', 'kill', 'id', id).catch((error: Error) => CANNOT_KILL.test(error.message) || Promise.reject(error));
    await Promise.all([
      ask('auth', this.maps.topology.map.observer, password),
      ...ids.map(kill),
      ask('auth', user, password),
    ]);
    for (const id of ids) clientIds.delete(id);
  }

  addSpentMark(node: string, db: number, id: string): void {
    const marks = this.#byNode.get(node)?.spentMarks;
    marks?.set(db, [...(marks.get(db) ?? []), id]);
  }

  takeSpentMarks({ id }: MapNode, db: number): string[] {
    return this.#byNode.get(id)?.spentMarks.get(db)?.splice(0) ?? [];
  }
}
