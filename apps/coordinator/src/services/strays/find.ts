import { formatSlots } from '@slotwise/placement';
import { type Digest, digestsOf, sameDigest } from '../../movers/copy/digest.ts';
import type { Connection } from '../../redis/connection.ts';
import { isReserved, scanKeys } from '../../redis/scan.ts';
import type { Published } from '../../model/published.ts';
import type { Hold } from '../../model/records.ts';

/** How many strays a report names. */
export const EXAMPLES = 20;

type Kind = 'identical' | 'different' | 'missing';

/** Each page of a node's keys: how many it has, and those of slots that the node does not own, by their owner. */
export async function* scanStrays({ table, mapper }: Published, connection: Connection) {
  for await (const page of scanKeys(connection)) {
    const keys = page.filter((key) => !isReserved(key));
    const byOwner = new Map<string, Buffer[]>();
    for (const key of keys) {
      const owner = table[mapper.slotOf(key)]!;
      if (owner === connection.node) continue;
      if (!byOwner.has(owner)) byOwner.set(owner, []);
      byOwner.get(owner)!.push(key);
    }
    yield { scanned: keys.length, byOwner };
  }
}

/** The hold, if one is needed, that keeps every sweep off the strays that a node has now. */
export async function holdsOfStrays(published: Published, admin: Connection, reason: string): Promise<Hold[]> {
  const slots = new Set<number>();
  for await (const { byOwner } of scanStrays(published, admin)) {
    for (const key of [...byOwner.values()].flat()) slots.add(published.mapper.slotOf(key));
  }
  return slots.size > 0 ? [{ node: admin.node, reason, slots: formatSlots(slots), keys: [] }] : [];
}

/** Undefined for a stray that has gone since. A digest covers neither a big key's content nor a stream's groups. */
function kindOf(stray: Digest, owned: Digest): Kind | undefined {
  if (stray.type === 'none') return undefined;
  if (owned.type === 'none') return 'missing';
  return sameDigest(stray, owned) && stray.hash && owned.hash && stray.type !== 'stream' ? 'identical' : 'different';
}

export async function classify(source: Connection, owner: Connection, keys: Buffer[]): Promise<(Kind | undefined)[]> {
  const [strays, owned] = await Promise.all([digestsOf(source, keys), digestsOf(owner, keys)]);
  return strays.map((stray, index) => kindOf(stray, owned[index]!));
}
