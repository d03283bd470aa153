import { databasesOf, type KeyInSample } from '@slotwise/placement';
import { keyText } from '@slotwise/protocol';
import { soleOwner } from '../../decide/routing.ts';
import { primaryAddress } from '../../model/address.ts';
import type { Cluster } from '../../model/records.ts';
import type { Admins } from '../../redis/admins.ts';
import { type Connection, keyCount } from '../../redis/connection.ts';
import { measurePage } from '../../redis/measure.ts';
import { isReserved } from '../../redis/scan.ts';
import type { LoadEstimator } from '../diagnosis/load-estimator.ts';

const KEYS_SAMPLED = 1000;
const HUGE_BYTES = 256 * 1024;

/** SCAN goes by the hash of a key, so its first pages are a fair sample. */
async function sampleDatabase(admin: Connection, db: number, count: number) {
  const found: { key: Buffer; bytes: number }[] = [];
  let cursor = '0';
  do {
    const page = await measurePage(admin, db, cursor, 0);
    found.push(...page.keys.map((key, index) => ({ key, bytes: page.sizes[index]! })));
    cursor = page.cursor;
  } while (cursor !== '0' && found.length < KEYS_SAMPLED);
  const keys = cursor === '0' ? 1 : count / found.length;
  return found.filter(({ key }) => !isReserved(key)).map(({ key, bytes }) => ({ db, key, keys, bytes: bytes * keys }));
}

/**
 * A small sample of each listed database. Huge keys, such as a queue's backlog, are too rare for it, so they come from
 * the estimate of the load. A cluster that is split, or whose node is down, gives none.
 */
export async function sampleForTrial(
  cluster: Cluster,
  admins: Admins,
  load: LoadEstimator,
): Promise<KeyInSample[] | undefined> {
  const owner = soleOwner(cluster.nodes);
  if (!owner) return undefined;
  try {
    const admin = await admins.get(primaryAddress(owner));
    const [info, estimates] = await Promise.all([admin.info('keyspace'), load.samples(cluster.name, 'monitoring')]);
    const huge = estimates.get(owner.id)?.biggestKeys.filter(({ bytes }) => bytes >= HUGE_BYTES) ?? [];
    const hugeNames = new Set(huge.map(({ db = 0, key }) => `${db} ${key}`));
    const sample: KeyInSample[] = huge.map(({ db = 0, key, bytes }) => ({ db, key, keys: 1, bytes }));
    for (const db of databasesOf(cluster.keyMapping)) {
      const count = keyCount(info, [db]);
      const found = count > 0 ? await sampleDatabase(admin, db, count) : [];
      sample.push(...found.filter(({ key }) => !hugeNames.has(`${db} ${keyText(key)}`)));
    }
    return sample;
  } catch {
    return undefined;
  }
}
