import { createKeyMapper } from '@slotwise/placement';
import { tableOf } from '@slotwise/protocol';
import { mapOf } from './map-document.ts';
import type { Cluster } from './records.ts';

/** One revision of a cluster, with what is derived from it. */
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
