import { createKeyMapper, databasesOf, type KeyMapper } from '@slotwise/placement';
import { tableOf } from '@slotwise/protocol';
import { mapOf } from './map-document.ts';
import type { Cluster } from './records.ts';

/** What is worked out from one version of a map. The table and the mappers are made on first use. */
interface Derived {
  mapText: string;
  table?: readonly string[];
  mappers?: KeyMapper[];
}

/** One committed revision of a cluster's record, with its map as text, its slot table and its key mappers. */
export class Published {
  readonly #derived: Derived;

  /** `sameMap` is an earlier revision that has the same map. */
  constructor(
    readonly cluster: Cluster,
    sameMap?: Published,
  ) {
    this.#derived = sameMap ? sameMap.#derived : { mapText: JSON.stringify(mapOf(cluster)) };
  }

  /** The map as JSON, made once for every watcher and node. */
  get mapText(): string {
    return this.#derived.mapText;
  }

  get table(): readonly string[] {
    return (this.#derived.table ??= tableOf(this.cluster));
  }

  /** The databases that the cluster lists, in ascending order. */
  get databases(): number[] {
    return databasesOf(this.cluster.keyMapping);
  }

  mapperOf(db: number): KeyMapper {
    return ((this.#derived.mappers ??= [])[db] ??= createKeyMapper(this.cluster.keyMapping, db));
  }
}
