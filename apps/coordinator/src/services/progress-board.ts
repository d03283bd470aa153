import { EventEmitter } from 'node:events';
import type { Migration } from '@slotwise/protocol';
import { LRUCache } from 'lru-cache';

/** Long enough for every other coordinator to see how a migration ended. */
const SHARED_FOR_MS = 5000;
const MIGRATIONS_SHARED = 10_000;

/** Carries the progress of migrations from the leader to the watchers of every coordinator, by way of its lease. */
export class ProgressBoard extends EventEmitter<{ progress: [Migration] }> {
  readonly #own = new LRUCache<string, Migration>({ max: MIGRATIONS_SHARED, ttl: SHARED_FOR_MS });
  #heard = new Set<string>();

  /** For the leader, with each step of one of its migrations. */
  post(migration: Migration): void {
    this.#own.set(migration.id, migration);
    this.emit('progress', migration);
  }

  latest(): Migration[] {
    return [...this.#own.rvalues()] as Migration[];
  }

  /** For a follower, with the leader's `latest`. */
  hear(migrations: Migration[]): void {
    const texts = migrations.map((migration) => JSON.stringify(migration));
    for (const [index, text] of texts.entries()) if (!this.#heard.has(text)) this.emit('progress', migrations[index]!);
    this.#heard = new Set(texts);
  }
}
