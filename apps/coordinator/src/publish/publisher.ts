import { EventEmitter } from 'node:events';
import { createKeyMapper } from '@slotwise/placement';
import { messageOf, SlotwiseError, tableOf } from '@slotwise/protocol';
import type { Logger } from 'pino';
import type { Admins, NodeRef } from '../redis/admins.ts';
import { storeMap } from '../redis/stored-map.ts';
import type { SynchronousWrites } from '../store/synchronous-writes.ts';
import type { Cluster, ClusterNode } from '../model/records.ts';
import { mapOf } from './map-document.ts';

/** One version of a cluster, with what is derived from it. */
export class Published {
  /** The map as JSON, made once for every watcher and node. */
  readonly mapText: string;
  #table: readonly string[] | undefined;
  #mapper: ReturnType<typeof createKeyMapper> | undefined;

  constructor(readonly cluster: Cluster) {
    this.mapText = JSON.stringify(mapOf(cluster));
  }

  get table(): readonly string[] {
    return (this.#table ??= tableOf(this.cluster));
  }

  get mapper(): ReturnType<typeof createKeyMapper> {
    return (this.#mapper ??= createKeyMapper(this.cluster.keyMapping));
  }
}

/**
 * Holds every cluster, and is the only place where one changes. A change is synchronous from reading the present
 * state to the commit in SQLite, so no two interleave, and nobody hears of a map that a crash could take back.
 */
export class Publisher extends EventEmitter<{ map: [Published] }> {
  readonly #current = new Map<string, Published>();

  constructor(
    private readonly store: SynchronousWrites,
    stored: Cluster[],
    private readonly admins: Admins,
    private readonly log: Logger,
  ) {
    super();
    // Each running migration listens.
    this.setMaxListeners(0);
    for (const cluster of stored) this.#current.set(cluster.name, new Published(cluster));
  }

  clusters(): Cluster[] {
    return Array.from(this.#current.values(), ({ cluster }) => cluster);
  }

  has(name: string): boolean {
    return this.#current.has(name);
  }

  current(name: string): Published {
    const published = this.#current.get(name);
    if (!published) throw new SlotwiseError('cluster-not-found', `There is no cluster named ${name}.`);
    return published;
  }

  cluster(name: string): Cluster {
    return this.current(name).cluster;
  }

  /** Commits a new cluster's first map. */
  found(cluster: Cluster): void {
    this.#commit(cluster, 'Cluster made');
  }

  /** Takes up a cluster from a backup, once it is stored, in place of an earlier state of it. */
  restore(cluster: Cluster): void {
    const published = new Published(cluster);
    this.#current.set(cluster.name, published);
    this.emit('map', published);
  }

  /** Forgets a cluster, with its maps, plans, migrations and client tokens. */
  remove(name: string): void {
    this.store.delete(this.cluster(name).id);
    this.#current.delete(name);
  }

  /** Commits the next map, with whatever `alongside` stores, and tells watchers. Follow it with `deliver`. */
  publish(name: string, reason: string, change: (cluster: Cluster) => Cluster, alongside?: () => void): Cluster {
    const before = this.cluster(name);
    const after = change(before);
    assertUpToDate(after);
    return this.#commit({ ...after, version: Math.max(before.version, after.version) + 1 }, reason, alongside);
  }

  /** Commits a change that the map does not show. */
  amend(name: string, change: (cluster: Cluster) => Cluster, alongside?: () => void): Cluster {
    const before = this.current(name);
    const after = new Published(change(before.cluster));
    if (after.mapText !== before.mapText) throw new Error('A change to the map needs a new version.');
    this.store.save(after.cluster, undefined, alongside);
    this.#current.set(name, after);
    return after.cluster;
  }

  #commit(cluster: Cluster, reason: string, alongside?: () => void): Cluster {
    const published = new Published(cluster);
    this.store.save(cluster, { text: published.mapText, reason }, alongside);
    this.#current.set(cluster.name, published);
    this.emit('map', published);
    this.log.debug({ cluster: cluster.name, version: cluster.version }, reason);
    return cluster;
  }

  /** Writes the current map to nodes, for clients that cannot hear the coordinator. Best effort: it never rejects. */
  async deliver(name: string, nodes: readonly NodeRef[]): Promise<void> {
    const { cluster, mapText } = this.current(name);
    const members = new Set(cluster.nodes.map(({ id }) => id));
    await Promise.all(
      nodes.map(async (node) => {
        try {
          await storeMap(await this.admins.get(node), cluster, mapText, members.has(node.id) ? 'member' : 'released');
        } catch (error) {
          this.log.warn({ cluster: name, node: node.id }, `Map not stored on a node. ${messageOf(error)}`);
        }
      }),
    );
  }
}

/** A file that is behind its nodes gives slots to the wrong ones: acting on it would fork the map and purge live keys. */
export function assertUpToDate({ name, outdated }: Cluster): void {
  if (!outdated) return;
  throw new SlotwiseError(
    'node-map-newer',
    `${outdated.reason} Nothing changes until you run: slotwise catch-up ${name}`,
  );
}

export function nodeOf(cluster: Cluster, id: string): ClusterNode {
  const node = cluster.nodes.find((candidate) => candidate.id === id);
  if (!node) throw new SlotwiseError('not-found', `Cluster ${cluster.name} has no node ${id}.`);
  return node;
}

export function withNode(cluster: Cluster, id: string, change: Partial<ClusterNode>): Cluster {
  return { ...cluster, nodes: cluster.nodes.map((node) => (node.id === id ? { ...node, ...change } : node)) };
}
