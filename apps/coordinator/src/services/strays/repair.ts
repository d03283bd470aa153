import { formatSlots } from '@slotwise/placement';
import { keyText, type Repair, type RepairReport } from '@slotwise/protocol';
import { sweep } from '../../movers/sweep.ts';
import { type Connection, ReplyError } from '../../redis/connection.ts';
import type { Hold } from '../../model/records.ts';
import type { ClusterController } from '../../controller/cluster-controller.ts';
import type { Admins } from '../../redis/admins.ts';
import { eachNode, type Workers } from './each-node.ts';
import { classify, EXAMPLES, scanStrays } from './find.ts';

/** Copies a key to its owner, unless that has one of the name by now. */
async function restore(source: Connection, owner: Connection, key: Buffer): Promise<boolean> {
  const [value, expiry] = await Promise.all([
    source.bytes<Buffer | null>('DUMP', key),
    source.call('PEXPIRETIME', key),
  ]);
  if (!value || expiry === '-2') return false;
  try {
    await owner.call('RESTORE', key, expiry === '-1' ? 0 : expiry, value, 'ABSTTL');
    return true;
  } catch (error) {
    if (error instanceof ReplyError && error.reply.startsWith('BUSYKEY')) return false;
    throw error;
  }
}

/** Deletes the strays whose value their owner has, or is given here, and returns the others. */
async function settle(
  source: Connection,
  owner: Connection,
  keys: Buffer[],
  restoring: boolean,
  report: RepairReport,
): Promise<Buffer[]> {
  // Whoever made a stray may write to it again between the comparison and the deletion.
  await source.call('WATCH', ...keys);
  const kinds = await classify(source, owner, keys);
  const [spare, kept]: [Buffer[], Buffer[]] = [[], []];
  let restored = 0;
  for (const [index, key] of keys.entries()) {
    const moved = restoring && kinds[index] === 'missing' && (await restore(source, owner, key));
    restored += Number(moved);
    if (kinds[index]) (moved || kinds[index] === 'identical' ? spare : kept).push(key);
  }
  report.restored += restored;
  const replies = await Promise.all([
    source.call('MULTI'),
    ...(spare.length > 0 ? [source.call('UNLINK', ...spare)] : []),
    source.call<unknown[] | null>('EXEC'),
  ]);
  if (replies.at(-1) !== null) {
    report.deleted += spare.length - restored;
    return kept;
  }
  if (keys.length === 1) return keys;
  for (const key of spare) kept.push(...(await settle(source, owner, [key], false, report)));
  return kept;
}

/** Each node's holds end up covering just the strays that remain on it, so that no sweep takes them. */
export async function repairStrays(
  controller: ClusterController,
  admins: Admins,
  { strays: word }: Repair,
): Promise<RepairReport> {
  const report: RepairReport = { deleted: 0, restored: 0, remaining: 0, examples: [] };
  // These are known to be stale copies, which must never be restored.
  const sweepFirst = async () => {
    for (const { id, needsSweep } of controller.record.nodes) {
      if (needsSweep) report.deleted += await sweep(controller, admins, id);
    }
  };
  const repair = async (id: string, workers: Workers) => {
    const published = controller.published;
    const { table, mapper } = published;
    const worker = await workers(id);
    const slots = new Set<number>();
    const examples: string[] = [];
    if (word === 'delete') {
      const deleted = await worker.purge((key) => table[mapper.slotOf(key)] !== id);
      report.deleted += deleted;
    } else {
      const source = await worker.connect();
      for await (const { byOwner } of scanStrays(published, worker.connection)) {
        for (const [owner, keys] of byOwner) {
          const kept = await settle(source, (await workers(owner)).connection, keys, word !== undefined, report);
          for (const key of kept) slots.add(mapper.slotOf(key));
          examples.push(...kept.slice(0, EXAMPLES - examples.length).map(keyText));
          report.remaining += kept.length;
        }
      }
      report.examples = [...report.examples, ...examples].slice(0, EXAMPLES);
    }
    const reason = 'A repair found keys here whose owner lacks them or has another value.';
    const holds: Hold[] = slots.size > 0 ? [{ node: id, reason, slots: formatSlots(slots), keys: examples }] : [];
    if (holds.length === 0 && !published.cluster.holds.some(({ node }) => node === id)) return;
    await controller.update((cluster) => ({
      ...cluster,
      holds: [...cluster.holds.filter(({ node }) => node !== id), ...holds],
    }));
  };
  await eachNode(controller, admins, repair, sweepFirst);
  return report;
}
