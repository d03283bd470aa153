import { type DbKey, describeKey, keysNamed } from '../../redis/db-key.ts';
import { inEachDatabase, scanKeys } from '../../redis/scan.ts';
import { differOnlyInDump, type Digest, digestsOf, sameDigest } from '../copy/digest.ts';
import type { Mover } from '../mover.ts';
import { FatalError } from '../../model/migration-states.ts';
import { assertDataIntact } from './freeze.ts';

/** A key or a hash's field this close to its expiry may be gone from one node and not yet from the other. */
const EXPIRY_MARGIN_MS = 10_000;

export const verifySample = (mover: Mover, slots: readonly number[]): Promise<void> =>
  compare(mover, mover.transfer.sample.of(slots));

export async function verifyAll(mover: Mover, limitBacklog: () => Promise<void>): Promise<void> {
  const { transfer } = mover;
  for (const source of await inEachDatabase(transfer.source.connection, transfer.databases)) {
    for await (const page of scanKeys(source, () => transfer.throttle.pageSize())) {
      await transfer.throttle.turn(transfer.node);
      await compare(mover, keysNamed(source.db, page));
      await limitBacklog();
    }
  }
}

/** Throws if a key differs between the two ends and is not known to have changed. Nothing may be sent meanwhile. */
async function compare(mover: Mover, keys: DbKey[]): Promise<void> {
  const { transfer } = mover;
  const { workers, source } = transfer;
  const { cluster, progress } = workers.job;
  const isNear = (expiry: number) => expiry >= 0 && expiry < Date.now() + EXPIRY_MARGIN_MS;
  const mayDiffer = (original: Digest, copy: Digest) =>
    isNear(original.fieldExpiry) || (copy.type === 'none' && (cluster.purpose === 'cache' || isNear(original.expiry)));

  for (const { target, db, names } of transfer.shipmentsOf(keys)) {
    const its = keysNamed(db, names);
    let originals: Digest[] = [];
    let copies: Digest[] = [];
    const isUnsettled = await mover.findUnsettled(its, async () => {
      [originals, copies] = await Promise.all([
        digestsOf(source.connection.in(db), names),
        digestsOf(target.connection.in(db), names, 'copy'),
      ]);
    });
    for (const [index, key] of its.entries()) {
      const [original, copy] = [originals[index]!, copies[index]!];
      if (isUnsettled(key) || mayDiffer(original, copy)) continue;
      progress.count(source.node, { valuesCompared: 1 });
      if (sameDigest(original, copy)) continue;
      if (differOnlyInDump(original, copy)) {
        transfer.markStale(key);
        continue;
      }
      // An eviction or a flush is the likelier cause, and the more useful message.
      await assertDataIntact(workers, source.node, 'source');
      await assertDataIntact(workers, target.node, 'target');
      throw new FatalError(
        `The copy of ${describeKey(key)} on node ${target.node} differs from the original on ${source.node}.`,
      );
    }
  }
}
