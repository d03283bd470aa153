import { readFingerprint } from '../../redis/fingerprint.ts';
import { nameOf } from '../../redis/key-list.ts';
import type { Mover } from '../mover.ts';
import { outsideClients } from '../../decide/seal/obstacles.ts';
import { readOtherClients } from '../../redis/clients.ts';
import { Tracker } from '../scan/tracker.ts';
import type { Transfer } from '../transfer.ts';

const KEYS_PER_QUESTION = 1000;

/** The keys that were written on a source after their slots had moved. Only a client that bypasses Slotwise can do that. */
export class OutsideWrites {
  readonly #names = new Set<string>();

  private constructor(
    private readonly transfer: Transfer,
    private readonly tracker: Tracker | undefined,
  ) {}

  /** Closes the mover. With `keepTracking`, writes go on being recorded without a gap until `stop`. */
  static async takeOver(mover: Mover, keepTracking: boolean): Promise<OutsideWrites> {
    const tracker = keepTracking ? new Tracker(mover.transfer) : undefined;
    await tracker?.start();
    const writes = new OutsideWrites(mover.transfer, tracker);
    await writes.#add(await mover.close());
    return writes;
  }

  get count(): number {
    return this.#names.size;
  }

  async names(): Promise<ReadonlySet<string>> {
    await this.tracker?.barrier();
    await this.#add(this.transfer.staleKeys.take(this.transfer.slots));
    return this.#names;
  }

  describe(): string | undefined {
    if (this.count === 0) return undefined;
    return `A client that bypasses the SDK wrote ${this.count} of these keys on ${this.transfer.node} after they had moved.`;
  }

  stop(): void {
    this.tracker?.stop();
  }

  /**
   * Deletion, expiry and eviction are changes too, but leave nothing, except that a hash outlives a field. So where
   * fields expire, a changed hash counts only if an outside client is to be seen.
   */
  async #add(changed: Buffer[]): Promise<void> {
    const { workers, source } = this.transfer;
    const { connection } = source;
    for (let from = 0; from < changed.length; from += KEYS_PER_QUESTION) {
      const keys = changed.slice(from, from + KEYS_PER_QUESTION);
      if ((await connection.call('EXISTS', ...keys)) === '0') continue;
      const { expiredFields } = await readFingerprint(connection);
      const fieldsExpired = expiredFields > (await workers.firstFingerprint(source.node)).expiredFields;
      const excused =
        fieldsExpired && outsideClients(workers.job.cluster, await readOtherClients(connection)).length === 0
          ? ['none', 'hash']
          : ['none'];
      const types = await Promise.all(keys.map((key) => connection.call('TYPE', key)));
      for (const [index, key] of keys.entries()) if (!excused.includes(types[index]!)) this.#names.add(nameOf(key));
    }
  }
}
