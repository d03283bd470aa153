import { randomBytes } from 'node:crypto';
import { RESERVED_PREFIX } from '@slotwise/protocol';
import type { Connection } from '../../redis/connection.ts';
import { writeMarker } from '../../redis/marker.ts';
import { isReserved } from '../../redis/scan.ts';
import { assertDataIntact } from '../steps/freeze.ts';
import type { Transfer } from '../transfer.ts';

const BARRIER_TIMEOUT_MS = 10_000;

/** Hears of every key that is written on a source, through client tracking, which gives a name without its database. */
export class Tracker {
  readonly #barriers = new Map<string, () => void>();
  #listener: Connection | undefined;

  constructor(private readonly transfer: Pick<Transfer, 'workers' | 'source' | 'noteWrite'>) {}

  /** What is written through the connection `unheard`, if there is one, is not listed. */
  async start(unheard?: Connection): Promise<void> {
    const { workers, source } = this.transfer;
    const listener = (this.#listener = await source.connect());
    workers.signal.throwIfAborted();
    const tracked = unheard ?? listener;
    for (const each of new Set([listener, tracked])) each.onClose((error) => this.#listener && workers.fail(error));
    await tracked.call('CLIENT', 'TRACKING', 'ON', 'BCAST', 'NOLOOP', 'REDIRECT', await listener.call('CLIENT', 'ID'));
    await listener.subscribe<Buffer[] | null>(['__redis__:invalidate'], (keys) => this.#hear(keys));
  }

  stop(): void {
    const listener = this.#listener;
    this.#listener = undefined;
    listener?.close();
  }

  /** An invalidation carries a list of keys, or null for a flush of any database. */
  #hear(keys: Buffer[] | null): void {
    const { transfer } = this;
    const { workers, source } = transfer;
    if (!keys) return void assertDataIntact(workers, source.node, 'source').catch((error) => workers.fail(error));
    for (const name of keys) {
      // Whoever awaits a barrier resumes only after this loop, which matters: the keys come in no useful order.
      if (isReserved(name)) this.#barriers.get(name.toString())?.();
      else transfer.noteWrite(name);
    }
  }

  /** Resolves once every write that the source has run so far is on the list. A PING could overtake those messages. */
  async barrier(): Promise<void> {
    const { workers, source } = this.transfer;
    const name = `barrier:${randomBytes(8).toString('hex')}`;
    let heard = () => {};
    const arrival = new Promise<void>((resolve) => (heard = resolve));
    this.#barriers.set(RESERVED_PREFIX + name, heard);
    workers.signal.addEventListener('abort', heard);
    const silence = setTimeout(
      () => workers.fail(new Error(`Node ${source.node} stopped reporting its writes.`)),
      BARRIER_TIMEOUT_MS,
    );
    try {
      await Promise.all([writeMarker(source.connection, name), arrival]);
      workers.signal.throwIfAborted();
    } finally {
      clearTimeout(silence);
      workers.signal.removeEventListener('abort', heard);
      this.#barriers.delete(RESERVED_PREFIX + name);
    }
  }
}
