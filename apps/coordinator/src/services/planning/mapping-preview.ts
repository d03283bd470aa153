// What a change of the key mapping will move, estimated from a sample of its one source.
import { createKeyMapper, databasesRemapped, type KeyMapping } from '@slotwise/placement';
import { type BigKey, escapedKeyBytes, keyText, type Plan } from '@slotwise/protocol';
import { assertSameDatabases, decideRemap } from '../../decide/remap.ts';
import { primaryAddress } from '../../model/address.ts';
import { nodeOf } from '../../model/cluster.ts';
import { total } from '../../model/figures.ts';
import type { Published } from '../../model/published.ts';
import type { Admins } from '../../redis/admins.ts';
import { type Connection, keyCount } from '../../redis/connection.ts';
import { measurePage } from '../../redis/measure.ts';
import { isReserved } from '../../redis/scan.ts';
import { BIG_KEYS_SHOWN } from '../diagnosis/database-sample.ts';
import { runPlacement } from './placement-pool.ts';

/** A source with no more keys than this is measured exactly. */
const KEYS_SAMPLED = 50_000;

type MappingPreview = Pick<Plan, 'keyMapping' | 'keysMoved' | 'bytesMoved' | 'nodes' | 'moves' | 'biggestKeys'>;
type Count = (key: Uint8Array, keys: number, bytes: number) => void;

/** Counts a database's keys from a sample, which is too small for the `big` ones to be left to chance. */
async function sampleDatabase(admin: Connection, db: number, size: number, share: number, big: BigKey[], count: Count) {
  const known = new Set(big.map(({ key }) => key));
  const pages = [await measurePage(admin, db, '0', 0)];
  const scanned = () => total(pages.map((page) => page.scanned));
  while (pages.at(-1)!.cursor !== '0' && scanned() < share * KEYS_SAMPLED)
    pages.push(await measurePage(admin, db, pages.at(-1)!.cursor, 0));
  const scale = pages.at(-1)!.cursor === '0' ? 1 : Math.max(1, size / scanned());
  for (const { keys, sizes } of pages) {
    for (const [index, key] of keys.entries())
      if (!isReserved(key) && !known.has(keyText(key))) count(key, scale, sizes[index]! * scale);
  }
  for (const { key, bytes } of big) count(bytesOf(key), 1, bytes);
}

const bytesOf = (text: string) => escapedKeyBytes(text) ?? Buffer.from(text);

/** `nodes` and `bigKeys` describe the cluster as it is. */
export async function previewMapping(
  admins: Admins,
  published: Published,
  after: KeyMapping,
  nodes: Plan['nodes'],
  bigKeys: BigKey[],
): Promise<MappingPreview> {
  const { cluster, table } = published;
  const before = cluster.keyMapping;
  assertSameDatabases(before, after);
  const { remap, targets } = decideRemap(before, after, await runPlacement('judgeMapping', { before, after }), table);
  const { slot } = remap;
  const from = table[slot ?? 0]!;
  const gains = new Map(targets.map((to) => [to, { keys: 0, bytes: 0 }]));
  const biggestKeys: BigKey[] = [];
  if (targets.length > 0) {
    const admin = await admins.get(primaryAddress(nodeOf(cluster, from)));
    const info = await admin.info('keyspace');
    const databases = databasesRemapped(remap).filter((db) => keyCount(info, [db]) > 0);
    for (const db of databases) {
      const [was, will] = [published.mapperOf(db), createKeyMapper(after, db)];
      const gainBy = (key: Uint8Array) => (was.slotOf(key) === slot ? gains.get(table[will.slotOf(key)]!) : undefined);
      const big = bigKeys.filter((each) => each.node === from && (each.db ?? 0) === db);
      const size = keyCount(info, [db]);
      await sampleDatabase(admin, db, size, size / keyCount(info, databases), big, (key, keys, bytes) => {
        const gain = gainBy(key);
        if (gain) Object.assign(gain, { keys: gain.keys + keys, bytes: gain.bytes + bytes });
      });
      biggestKeys.push(...big.filter(({ key }) => gainBy(bytesOf(key))));
    }
  }

  const moves = Array.from(gains, ([to, { keys, bytes }]) => {
    return { from, to, slots: String(slot), keys: Math.round(keys), bytes: Math.round(bytes) };
  });
  const lost = { keys: total(moves.map(({ keys }) => keys)), bytes: total(moves.map(({ bytes }) => bytes)) };
  return {
    keyMapping: remap,
    keysMoved: lost.keys,
    bytesMoved: lost.bytes,
    moves,
    biggestKeys: biggestKeys.sort((a, b) => b.bytes - a.bytes).slice(0, BIG_KEYS_SHOWN),
    // Clients report their calls by slot, which does not tell how those of one slot will divide.
    nodes: nodes.map(({ before: { callsPerSecond: _calls, ...before }, ...node }) => {
      const gain = node.id === from ? { keys: -lost.keys, bytes: -lost.bytes } : gains.get(node.id);
      const later = (figure: 'keys' | 'bytes') => Math.max(0, Math.round(before[figure] + (gain?.[figure] ?? 0)));
      return { ...node, before, after: { ...before, keys: later('keys'), bytes: later('bytes') } };
    }),
  };
}
