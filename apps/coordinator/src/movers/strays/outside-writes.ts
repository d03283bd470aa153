import type { Connection } from '../../redis/connection.ts';
import { type DbKey, idOf, namesByDatabase } from '../../redis/db-key.ts';
import { readFingerprint } from '../../redis/fingerprint.ts';
import type { Mover } from '../mover.ts';
import { outsideClients } from '../../decide/seal/obstacles.ts';
import { readOtherClients } from '../../redis/clients.ts';
import { Tracker } from '../scan/tracker.ts';
import type { Transfer } from '../transfer.ts';

const KEYS_PER_QUESTION = 1000;

/** The keys that were written on a source after their slots had moved. Only a client that bypasses Slotwise can do that. */
export class OutsideWrites {
  readonly #ids = new Set<string>();

  private constructor(
    private readonly transfer: Transfer,
    private readonly tracker: Tracker | undefined,
    /** Deletions go through this, or that of a name in one database would pass for a write to it in the others. */
    readonly deleter: Connection | undefined,
  ) {}

  /** Closes the mover. With `keepTracking`, writes go on being recorded without a gap until `stop`. */
  static async takeOver(mover: Mover, keepTracking: boolean): Promise<OutsideWrites> {
    const tracker = keepTracking ? new Tracker(mover.transfer) : undefined;
    const deleter = tracker && (await mover.transfer.source.connect());
    await tracker?.start(deleter);
    const writes = new OutsideWrites(mover.transfer, tracker, deleter);
    await writes.#add(await mover.close());
    return writes;
  }

  get count(): number {
    return this.#ids.size;
  }

  /** The keys so far, by `idOf`. */
  async ids(): Promise<ReadonlySet<string>> {
    await this.tracker?.barrier();
    await this.#add(this.transfer.staleKeys.take(this.transfer.slots));
    return this.#ids;
  }

  describe(): string | undefined {
    if (this.count === 0) return undefined;
    return `A client that bypasses the SDK wrote ${this.count} of these keys on ${this.transfer.node} after they had moved.`;
  }

  stop(): void {
    this.tracker?.stop();
  }

  async #add(changed: DbKey[]): Promise<void> {
    for (const [db, names] of namesByDatabase(changed)) await this.#addIn(db, names);
  }

  /**
   * Deletion, expiry and eviction are changes too, but leave nothing, except that a hash outlives a field. So where
   * fields expire, a changed hash counts only if an outside client is to be seen.
   */
  async #addIn(db: number, changed: Buffer[]): Promise<void> {
    const { workers, source } = this.transfer;
    const { connection } = source;
    for (let from = 0; from < changed.length; from += KEYS_PER_QUESTION) {
      const keys = changed.slice(from, from + KEYS_PER_QUESTION);
      if ((await connection.in(db).call('EXISTS', ...keys)) === '0') continue;
      const { expiredFields } = await readFingerprint(connection);
      const fieldsExpired = expiredFields > (await workers.firstFingerprint(source.node)).expiredFields;
      const excused =
        fieldsExpired && outsideClients(workers.job.cluster, await readOtherClients(connection)).length === 0
          ? ['none', 'hash']
          : ['none'];
      const types = await Promise.all(keys.map((key) => connection.in(db).call('TYPE', key)));
      for (const [index, name] of keys.entries())
        if (!excused.includes(types[index]!)) this.#ids.add(idOf({ db, name }));
    }
  }
}
