import { EventEmitter } from 'node:events';
import type { Migration } from '@slotwise/protocol';
import { LRUCache } from 'lru-cache';

/** Progress is shared for this long, so that every standby sees how a migration ended. */
const SHARED_FOR_MS = 5000;
const MIGRATIONS_SHARED = 10_000;

/**
 * Lets every coordinator stream the progress of migrations. The leader stores it with each renewal of its lease, and
 * standbys read it there.
 */
export class SharedProgress extends EventEmitter<{ progress: [Migration] }> {
  readonly #own = new LRUCache<string, Migration>({ max: MIGRATIONS_SHARED, ttl: SHARED_FOR_MS });
  #received = new Set<string>();

  /** The leader calls this with each step of a migration. */
  publish(migration: Migration): void {
    this.#own.set(migration.id, migration);
    this.emit('progress', migration);
  }

  latest(): Migration[] {
    return [...this.#own.rvalues()] as Migration[];
  }

  /** A standby calls this with the leader's `latest`. Only what has changed is emitted. */
  receive(migrations: Migration[]): void {
    const texts = migrations.map((migration) => JSON.stringify(migration));
    for (const [index, text] of texts.entries())
      if (!this.#received.has(text)) this.emit('progress', migrations[index]!);
    this.#received = new Set(texts);
  }
}
