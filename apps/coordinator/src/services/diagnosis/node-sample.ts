import { parseSlots } from '@slotwise/placement';
import { type BigKey, keyText } from '@slotwise/protocol';
import { type Connection, type Info, keyCount } from '../../redis/connection.ts';
import { keyOf, nameOf } from '../../redis/key-list.ts';
import { measureKey, measurePage } from '../../redis/measure.ts';
import { inOneWrite } from '../../redis/one-write.ts';
import { isReserved } from '../../redis/scan.ts';
import type { Published } from '../../model/published.ts';
import type { ClusterNode } from '../../model/records.ts';
import { SlotEstimator } from './slot-estimator.ts';

const MB = 1024 * 1024;
export const BIG_KEYS_SHOWN = 20;
/** MEMORY USAGE counts a key's entry in the main table, which `used_memory_dataset` leaves out. */
const ENTRY_BYTES = { redis: 24, valkey: 16 };

export interface SampleLimits {
  /** How many keys to sample. A node with no more is measured exactly. */
  sample: number;
  /** On a larger node, sampling may stop at this many keys once they account for its memory. */
  enough: number;
  /** How many more keys to search for huge ones, if the sample leaves memory unexplained. */
  search: number;
}

export interface NodeSample {
  at: number;
  info: Info;
  /** Whether sampling stopped early, at `SampleLimits.enough` keys. */
  rough: boolean;
  /** The node's slot list. `keys` and `bytes` have one figure for each of these slots. */
  slots: string;
  keys: number[];
  bytes: number[];
  /** Every huge key, and the biggest of the rest. */
  biggestKeys: BigKey[];
  /** Sampled keys of slots that the node does not own. */
  strays: { count: number; example?: Buffer };
  /** The next sample measures these keys again, and searches on from `cursor`. */
  hugeKeys: string[];
  cursor: string;
}

interface Request {
  published: Published;
  node: ClusterNode;
  admin: Connection;
  /** Of the node's INFO, at least `used_memory_dataset`, `db0` and `valkey_version`. */
  info: Info;
  limits: SampleLimits;
  previous?: NodeSample;
  /** It is called with the number of commands that each step ran on the node. */
  countCommands: (commands: number) => void;
}

/**
 * SCAN's order is that of a keyed hash, so its first pages are a fair sample. A huge key is too rare for any sample:
 * huge keys are counted one by one, and searched for when the node uses more memory than the rest accounts for.
 */
export async function sampleNode(request: Request): Promise<NodeSample> {
  const { published, node, admin, info, limits, previous, countCommands } = request;
  const { table, mapper } = published;
  const memory =
    Number(info.used_memory_dataset) + ENTRY_BYTES[info.valkey_version ? 'valkey' : 'redis'] * keyCount(info);
  // At most a thousand keys can be this large.
  const hugeKeyBytes = Math.ceil(Math.max(MB / 4, memory / 1000));
  const hugeKeys = new Map<string, number>();
  const read = async (cursor: string, leastBytes: number) => {
    const page = await measurePage(admin, cursor, leastBytes);
    countCommands(page.scanned + 2);
    return page;
  };

  const [keys, bytes] = [new SlotEstimator(), new SlotEstimator()];
  const strays: NodeSample['strays'] = { count: 0 };
  let largest: [string, number][] = [];
  let [cursor, scanned, sampledBytes, squares, entryBytes] = ['0', 0, 0, 0, 0];
  const tolerance = Math.max(2 * MB, memory * 0.02);
  const scaleNow = () => Math.max(1, keyCount(info) / scanned);
  const unexplained = () =>
    [...hugeKeys.values()].reduce((rest, size) => rest - size, memory - sampledBytes * scaleNow());
  /** The standard error of the memory that the sample stands for. */
  const error = () => scaleNow() * Math.sqrt(Math.max(0, squares - sampledBytes ** 2 / scanned));
  const isEnough = () =>
    keyCount(info) > limits.sample &&
    scanned >= limits.enough &&
    error() <= tolerance / 2 &&
    unexplained() <= tolerance;
  do {
    const page = await read(cursor, 0);
    cursor = page.cursor;
    scanned += page.scanned;
    for (const [index, key] of page.keys.entries()) {
      const size = page.sizes[index]!;
      if (size >= hugeKeyBytes) hugeKeys.set(nameOf(key), size);
      else {
        sampledBytes += size;
        squares += size ** 2;
      }
      if (isReserved(key)) continue;
      const slot = mapper.slotOf(key);
      if (table[slot] !== node.id) {
        strays.count++;
        strays.example ??= key;
      } else if (size < hugeKeyBytes) {
        keys.add(slot, 1);
        bytes.add(slot, size);
        if (size > entryBytes) largest.push([nameOf(key), size]);
      }
    }
    largest = biggest(largest);
    entryBytes = largest[BIG_KEYS_SHOWN - 1]?.[1] ?? 0;
  } while (cursor !== '0' && scanned < limits.sample && !isEnough());

  const exact = cursor === '0';
  const scale = exact ? 1 : scaleNow();
  if (!exact) {
    for (const name of previous?.hugeKeys ?? []) {
      const { bytes: size } = await measureKey(admin, keyOf(name));
      if (size >= hugeKeyBytes) hugeKeys.set(name, size);
    }
    if (previous && previous.cursor !== '0') cursor = previous.cursor;
    const end = Math.min(limits.search, keyCount(info));
    for (let searched = 0; searched < end && unexplained() > tolerance;) {
      const page = await read(cursor, hugeKeyBytes);
      cursor = page.cursor;
      searched += page.scanned || 1;
      page.keys.forEach((key, index) => hugeKeys.set(nameOf(key), page.sizes[index]!));
    }
  }

  const slots = parseSlots(node.slots);
  const estimates = { keys: keys.estimate(slots, scale), bytes: bytes.estimate(slots, scale) };
  const slotOf = (name: string) => mapper.slotOf(keyOf(name));
  const owned = [...hugeKeys].filter(([name]) => table[slotOf(name)] === node.id && !isReserved(keyOf(name)));
  for (const [name, size] of owned) {
    const index = slots.indexOf(slotOf(name));
    estimates.keys[index]! += 1;
    estimates.bytes[index]! += size;
  }
  const describe = async ([name]: [string, number]): Promise<BigKey> => {
    const { type, bytes } = await measureKey(admin, keyOf(name));
    return { key: keyText(keyOf(name)), slot: slotOf(name), node: node.id, type, bytes };
  };
  const described = await inOneWrite(admin, () => [...owned, ...largest].map(describe));
  const biggestKeys = described.filter((key) => key.bytes > 0);
  countCommands(2 * described.length);
  return {
    at: Date.now(),
    info,
    rough: !exact && scanned < limits.sample,
    slots: node.slots,
    ...estimates,
    biggestKeys,
    strays,
    hugeKeys: [...hugeKeys.keys()],
    cursor,
  };
}

const biggest = (keys: [string, number][]) => keys.sort((a, b) => b[1] - a[1]).slice(0, BIG_KEYS_SHOWN);
