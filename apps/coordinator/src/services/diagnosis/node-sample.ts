import { homeSlot, type KeyMapping, type Prefix, prefixesOf, spreadsEveryKey } from '@slotwise/placement';
import type { BigKey } from '@slotwise/protocol';
import { type Connection, type Info, keyCount } from '../../redis/connection.ts';
import { inOneWrite } from '../../redis/one-write.ts';
import { total } from '../../model/figures.ts';
import type { Published } from '../../model/published.ts';
import type { ClusterNode } from '../../model/records.ts';
import { biggest, DatabaseSample, type HugeKeySearch, type SampledKey } from './database-sample.ts';
import { ownedSlots } from './owned-slots.ts';

const MB = 1024 * 1024;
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

/** What one database has on a node. */
interface DatabaseFigures extends HugeKeySearch {
  keys: number;
  bytes: number;
  /** Only on the node that owns the database's home. The prefixes are weighed in bytes. */
  home?: { keys: number; bytes: number; prefixes: Prefix[] };
}

export interface NodeSample {
  at: number;
  info: Info;
  /** The mapping by which keys were counted into slots. */
  keyMapping: KeyMapping;
  /** Whether sampling stopped early, at `SampleLimits.enough` keys. */
  rough: boolean;
  /** The node's slot list. `keys` and `bytes` have one figure for each of these slots, over all listed databases. */
  slots: string;
  keys: number[];
  bytes: number[];
  /** The listed databases that have keys on the node. */
  databases: Map<number, DatabaseFigures>;
  /** Every huge key, and the biggest of the rest. */
  biggestKeys: BigKey[];
  /** Sampled keys of slots that the node does not own. */
  strays: { count: number; example?: { db: number; key: Buffer } };
}

export type KeyListener = (keys: SampledKey[]) => void;

interface Request {
  published: Published;
  node: ClusterNode;
  admin: Connection;
  /** Of the node's INFO, at least `used_memory_dataset`, `valkey_version` and the line of each listed database. */
  info: Info;
  limits: SampleLimits;
  previous?: NodeSample;
  /** It is given the sampled keys, which are too many to be kept with the sample. */
  onKeys?: KeyListener;
  /** It is called with the number of commands that each step ran on the node. */
  countCommands: (commands: number) => void;
}

/**
 * SCAN's order is that of a keyed hash, so its first pages are a fair sample. Databases take turns, so that small ones
 * are read to their end. A huge key is too rare for any sample: huge keys are counted one by one, and searched for when
 * the node uses more memory than the rest accounts for.
 */
export async function sampleNode(request: Request): Promise<NodeSample> {
  const { published, node, admin, info, limits, previous, onKeys, countCommands } = request;
  const count = keyCount(info, published.databases);
  const memory = Number(info.used_memory_dataset) + ENTRY_BYTES[info.valkey_version ? 'valkey' : 'redis'] * count;
  // At most a thousand keys can be this large.
  const hugeKeyBytes = Math.ceil(Math.max(MB / 4, memory / 1000));
  const source = { published, nodeId: node.id, admin, hugeKeyBytes, keepsKeys: Boolean(onKeys), countCommands };
  const samples = published.databases
    .filter((db) => keyCount(info, [db]) > 0)
    .map((db) => new DatabaseSample(source, db, keyCount(info, [db])));

  const sumOf = (figure: 'scanned' | 'memory' | 'variance') => total(samples.map((sample) => sample[figure]));
  const unfinished = () => samples.filter(({ isExact }) => !isExact);
  const tolerance = Math.max(2 * MB, memory * 0.02);
  const isExplained = () => memory - sumOf('memory') <= tolerance;
  const isEnough = () =>
    count > limits.sample &&
    (sumOf('scanned') >= limits.sample ||
      (sumOf('scanned') >= limits.enough && Math.sqrt(sumOf('variance')) <= tolerance / 2 && isExplained()));
  do {
    for (const sample of unfinished()) await sample.readPage();
  } while (unfinished().length > 0 && !isEnough() && sumOf('scanned') < 2 * limits.sample);

  for (const sample of unfinished()) {
    const search = previous?.databases.get(sample.db);
    if (search) await sample.resume(search);
  }
  for (const sample of unfinished()) {
    const end = Math.min(sample.count, (limits.search * sample.count) / count);
    for (let searched = 0; searched < end && !isExplained();) searched += await sample.searchPage();
  }

  const largest = biggest(samples.flatMap((sample) => sample.largest));
  const described = await inOneWrite(admin, () =>
    samples.flatMap((sample) =>
      [...sample.hugeKeys, ...largest.filter(({ db }) => db === sample.db)].map(({ key }) => sample.describe(key)),
    ),
  );
  const withStrays = samples.find(({ strays }) => strays.example);
  onKeys?.(samples.flatMap((sample) => sample.keptKeys));
  return {
    at: Date.now(),
    info,
    keyMapping: published.cluster.keyMapping,
    rough: unfinished().length > 0 && sumOf('scanned') < limits.sample,
    slots: node.slots,
    ...addUp(samples, ownedSlots(node), published.cluster.keyMapping),
    biggestKeys: described.filter((key) => key.bytes > 0),
    strays: {
      count: total(samples.map(({ strays }) => strays.count)),
      example: withStrays && { db: withStrays.db, key: withStrays.strays.example! },
    },
  };
}

function addUp(samples: DatabaseSample[], slots: readonly number[], keyMapping: KeyMapping) {
  const [keys, bytes] = [slots.map(() => 0), slots.map(() => 0)];
  const databases = new Map<number, DatabaseFigures>();
  for (const sample of samples) {
    const estimate = sample.estimate(slots);
    estimate.keys.forEach((amount, index) => (keys[index]! += amount));
    estimate.bytes.forEach((amount, index) => (bytes[index]! += amount));
    const figures: DatabaseFigures = { keys: total(estimate.keys), bytes: total(estimate.bytes), ...sample.search };
    const home = homeSlot(sample.db);
    const at = spreadsEveryKey(keyMapping, sample.db) ? -1 : slots.indexOf(home);
    if (at >= 0) {
      const atHome = sample.keptKeys.filter(({ slot }) => slot === home);
      const prefixes = prefixesOf(atHome.map(({ key, bytes, weight }) => [key.toString(), bytes * weight]));
      figures.home = { keys: estimate.keys[at]!, bytes: estimate.bytes[at]!, prefixes };
    }
    databases.set(sample.db, figures);
  }
  return { keys, bytes, databases };
}
