import { EventEmitter } from 'node:events';
import { SlotwiseError } from '@slotwise/protocol';
import type { Controller } from '../controller/controller.ts';
import { coalesce } from '../model/coalesce.ts';
import { Published } from '../model/published.ts';
import type { ClusterStore } from '../model/store.ts';

/**
 * Holds each cluster's current map. The leader takes it from its controller, and a standby from the database. While the
 * database is down, the last known map is served.
 */
export class ClusterMaps extends EventEmitter<{ map: [Published]; deleted: [name: string] }> {
  readonly #byName = new Map<string, Published>();
  #controller: Controller | undefined;

  constructor(private readonly store: Pick<ClusterStore, 'loadRevisions' | 'loadCluster'>) {
    super();
  }

  all(): Published[] {
    return [...this.#byName.values()];
  }

  current(name: string): Published {
    const published = this.#byName.get(name);
    if (!published) throw new SlotwiseError('cluster-not-found', `There is no cluster named ${name}.`);
    return published;
  }

  /** Takes the maps from a controller until its term ends. */
  follow(controller: Controller): void {
    const { ended } = controller.ports.term;
    this.#controller = controller;
    this.#replace(controller.clusters().map(({ name }) => controller.current(name)));
    controller.on('map', (published) => ended.aborted || this.#set(published));
    controller.on('deleted', (name) => ended.aborted || this.#delete(name));
  }

  /** Reads the clusters that have changed in the database, unless this coordinator leads. */
  readonly refresh = coalesce(async () => {
    const controller = this.#controller;
    if (controller?.ports.term.ended.aborted === false) return;
    const known = new Map(this.all().map((published) => [published.cluster.id, published]));
    const latest: Published[] = [];
    for (const { id, revision } of await this.store.loadRevisions()) {
      const stored = known.get(id)?.cluster.revision !== revision && (await this.store.loadCluster(id));
      if (stored !== undefined) latest.push(stored ? new Published(stored) : known.get(id)!);
    }
    if (this.#controller === controller) this.#replace(latest);
  });

  #replace(latest: Published[]): void {
    const ids = new Set(latest.map(({ cluster }) => cluster.id));
    for (const { cluster } of this.all()) if (!ids.has(cluster.id)) this.#delete(cluster.name);
    for (const published of latest) this.#set(published);
  }

  #set(published: Published): void {
    const before = this.#byName.get(published.cluster.name);
    this.#byName.set(published.cluster.name, published);
    if (before?.mapText !== published.mapText) this.emit('map', published);
  }

  #delete(name: string): void {
    this.#byName.delete(name);
    this.emit('deleted', name);
  }
}
