import { groupSlots, homeSlot, spreadsEveryKey } from '@slotwise/placement';
import { type BigKey, keyText } from '@slotwise/protocol';
import type { Connection } from '../../redis/connection.ts';
import { keyOf, nameOf } from '../../redis/key-list.ts';
import { commandsToMeasure, measureKey, measurePage } from '../../redis/measure.ts';
import { isReserved } from '../../redis/scan.ts';
import { total } from '../../model/figures.ts';
import type { Published } from '../../model/published.ts';
import { SlotEstimator } from './slot-estimator.ts';

export const BIG_KEYS_SHOWN = 20;

export interface SampledKey {
  node: string;
  db: number;
  key: Buffer;
  slot: number;
  bytes: number;
  /** How many keys like it the node has. It is 1 for a huge key, and in a database that was read to its end. */
  weight: number;
}

export interface SampleSource {
  published: Published;
  nodeId: string;
  admin: Connection;
  /** A key of this size is counted by itself, and stands for no others. */
  hugeKeyBytes: number;
  keepsKeys: boolean;
  /** It is called with the number of commands that each step ran on the node. */
  countCommands: (commands: number) => void;
}

/** The next sample measures these keys again, and searches on from `cursor`. */
export interface HugeKeySearch {
  hugeKeys: string[];
  cursor: string;
}

export const biggest = <Item extends { bytes: number }>(items: Item[]): Item[] =>
  items.sort((a, b) => b.bytes - a.bytes).slice(0, BIG_KEYS_SHOWN);

/** A sample of one database on one node, which grows a page at a time. */
export class DatabaseSample {
  scanned = 0;
  /** Whether every key has been read. */
  isExact = false;
  /** Sampled keys of slots that the node does not own. */
  readonly strays: { count: number; example?: Buffer } = { count: 0 };
  /** The biggest keys that are not huge. */
  largest: { db: number; key: Buffer; bytes: number }[] = [];

  readonly #home: number | undefined;
  readonly #keys: SlotEstimator;
  readonly #bytes: SlotEstimator;
  readonly #hugeKeys = new Map<string, number>();
  readonly #kept: SampledKey[] = [];
  #cursor = '0';
  #sampledBytes = 0;
  #squares = 0;

  constructor(
    private readonly source: SampleSource,
    readonly db: number,
    readonly count: number,
  ) {
    const { keyMapping } = source.published.cluster;
    this.#home = spreadsEveryKey(keyMapping, db) ? undefined : homeSlot(db);
    const gathering = new Set(groupSlots(keyMapping).values());
    if (this.#home !== undefined) gathering.add(this.#home);
    [this.#keys, this.#bytes] = [new SlotEstimator(gathering), new SlotEstimator(gathering)];
  }

  get #scale(): number {
    return this.isExact ? 1 : Math.max(1, this.count / Math.max(1, this.scanned));
  }

  /** The memory that the sample stands for. */
  get memory(): number {
    return this.#sampledBytes * this.#scale + total([...this.#hugeKeys.values()]);
  }

  /** The square of the standard error of `memory`. */
  get variance(): number {
    if (this.isExact) return 0;
    return this.#scale ** 2 * Math.max(0, this.#squares - this.#sampledBytes ** 2 / this.scanned);
  }

  get search(): HugeKeySearch {
    return { hugeKeys: [...this.#hugeKeys.keys()], cursor: this.#cursor };
  }

  async readPage(): Promise<void> {
    const { published, nodeId: node, hugeKeyBytes, keepsKeys } = this.source;
    const { db } = this;
    const [{ table }, { slotOf }] = [published, published.mapperOf(db)];
    const page = await this.#read(0);
    this.scanned += page.scanned;
    this.isExact = page.cursor === '0';
    const entryBytes = this.largest[BIG_KEYS_SHOWN - 1]?.bytes ?? 0;
    for (const [index, key] of page.keys.entries()) {
      const bytes = page.sizes[index]!;
      if (bytes >= hugeKeyBytes) this.#hugeKeys.set(nameOf(key), bytes);
      else {
        this.#sampledBytes += bytes;
        this.#squares += bytes ** 2;
      }
      if (isReserved(key)) continue;
      const slot = slotOf(key);
      if (table[slot] !== node) {
        this.strays.count++;
        this.strays.example ??= Buffer.from(key);
      } else if (bytes < hugeKeyBytes) {
        this.#keys.add(slot, 1);
        this.#bytes.add(slot, bytes);
        if (bytes > entryBytes) this.largest.push({ db, key, bytes });
        if (keepsKeys || slot === this.#home) this.#kept.push({ node, db, key, slot, bytes, weight: 1 });
      }
    }
    this.largest = biggest(this.largest);
  }

  /** Takes up the search for huge keys where an earlier sample left it. */
  async resume({ hugeKeys, cursor }: HugeKeySearch): Promise<void> {
    for (const name of hugeKeys) {
      const { bytes } = await this.#measure(keyOf(name));
      if (bytes >= this.source.hugeKeyBytes) this.#hugeKeys.set(name, bytes);
    }
    if (cursor !== '0') this.#cursor = cursor;
  }

  /** Searches one more page for huge keys, and tells how many keys it had. */
  async searchPage(): Promise<number> {
    const { keys, sizes, scanned } = await this.#read(this.source.hugeKeyBytes);
    keys.forEach((key, index) => this.#hugeKeys.set(nameOf(key), sizes[index]!));
    return scanned || 1;
  }

  /** The huge keys that the node owns. */
  get hugeKeys(): SampledKey[] {
    const { published, nodeId: node } = this.source;
    const { db } = this;
    return Array.from(this.#hugeKeys, ([name, bytes]) => {
      const key = keyOf(name);
      return { node, db, key, slot: published.mapperOf(db).slotOf(key), bytes, weight: 1 };
    }).filter(({ key, slot }) => published.table[slot] === node && !isReserved(key));
  }

  /** The huge keys and the sampled ones of the home, or all sampled ones if the source keeps them. */
  get keptKeys(): SampledKey[] {
    const weight = this.#scale;
    return [...this.#kept.map((key) => ({ ...key, weight })), ...this.hugeKeys];
  }

  /** The keys and bytes of this database in each of the node's slots. */
  estimate(slots: readonly number[]): { keys: number[]; bytes: number[] } {
    const [keys, bytes] = [this.#keys.estimate(slots, this.#scale), this.#bytes.estimate(slots, this.#scale)];
    for (const huge of this.hugeKeys) {
      const index = slots.indexOf(huge.slot);
      keys[index]! += 1;
      bytes[index]! += huge.bytes;
    }
    return { keys, bytes };
  }

  async describe(key: Buffer): Promise<BigKey> {
    const { published, nodeId: node } = this.source;
    const { db } = this;
    const slot = published.mapperOf(db).slotOf(key);
    return { key: keyText(key), ...(db > 0 && { db }), slot, node, ...(await this.#measure(key)) };
  }

  async #read(leastBytes: number) {
    const page = await measurePage(this.source.admin, this.db, this.#cursor, leastBytes);
    this.source.countCommands(page.scanned + commandsToMeasure('page', this.db));
    this.#cursor = page.cursor;
    return page;
  }

  async #measure(key: Buffer) {
    const measured = await measureKey(this.source.admin, this.db, key);
    this.source.countCommands(commandsToMeasure('key', this.db));
    return measured;
  }
}
