import { keyText } from '@slotwise/protocol';
import { keyOf } from '../../redis/key-list.ts';
import { scanKeys } from '../../redis/scan.ts';
import { differOnlyInDump, type Digest, digestsOf, sameDigest } from '../copy/digest.ts';
import type { Mover } from '../mover.ts';
import { FatalError } from '../../model/migration-states.ts';
import { assertDataIntact } from './freeze.ts';

const SAMPLE_SIZE = 100;
/** A key or a hash's field this close to its expiry may be gone from one node and not yet from the other. */
const EXPIRY_MARGIN_MS = 10_000;

export async function verifySample(mover: Mover, slots: readonly number[]): Promise<void> {
  const names = slots.flatMap((slot) => mover.transfer.sample.get(slot) ?? []);
  const step = Math.ceil(names.length / SAMPLE_SIZE);
  await compare(mover, names.filter((_, index) => index % step === 0).map(keyOf));
}

export async function verifyAll(mover: Mover, limitBacklog: () => Promise<void>): Promise<void> {
  const { transfer } = mover;
  for await (const page of scanKeys(transfer.source.connection, () => transfer.throttle.pageSize())) {
    await transfer.throttle.turn(transfer.node);
    await compare(mover, page);
    await limitBacklog();
  }
}

/** Throws if a key differs between the two ends and is not known to have changed. Nothing may be sent meanwhile. */
async function compare(mover: Mover, keys: Buffer[]): Promise<void> {
  const { transfer } = mover;
  const { workers, source } = transfer;
  const { cluster, progress } = workers.job;
  const isNear = (expiry: number) => expiry >= 0 && expiry < Date.now() + EXPIRY_MARGIN_MS;
  const mayDiffer = (original: Digest, copy: Digest) =>
    isNear(original.fieldExpiry) || (copy.type === 'none' && (cluster.purpose === 'cache' || isNear(original.expiry)));

  for (const [target, its] of transfer.byTarget(keys)) {
    let originals: Digest[] = [];
    let copies: Digest[] = [];
    const isUnsettled = await mover.findUnsettled(its, async () => {
      [originals, copies] = await Promise.all([
        digestsOf(source.connection, its),
        digestsOf(target.connection, its, 'copy'),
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
        `The copy of ${keyText(key)} on node ${target.node} differs from the original on ${source.node}.`,
      );
    }
  }
}
