import { parseSlots } from '@slotwise/placement';
import { type BigKey, inDatabase } from '@slotwise/protocol';
import { megabytes } from '../../model/figures.ts';
import { readFormatVersion } from '../../redis/format-version.ts';
import { readSetting } from '../../redis/persistence.ts';
import { isRebuildable } from '../rdb/format.ts';
import { type Concern, isScanned, type PreflightContext } from './preflight-context.ts';

/** Above this a key takes long enough to copy that callers would notice its slot's freeze. */
const NOTICEABLE_KEY_BYTES = 8 * 1024 * 1024;

export function memory({ cluster, nodes, incoming: moves }: PreflightContext, node: string): Concern[] {
  const { info } = nodes.get(node)!;
  const incoming = moves.get(node)!.reduce((sum, { bytes }) => sum + bytes, 0);
  const limit = Number(info.maxmemory) || Number(info.total_system_memory) || Infinity;
  const free = Math.max(0, limit - Number(info.used_memory));
  if (incoming * 1.2 <= free) return [];
  const evicts = cluster.purpose === 'cache' && info.maxmemory !== '0' && info.maxmemory_policy !== 'noeviction';
  const advice = evicts ? 'It will evict keys to make room.' : 'Give it more memory, or move fewer slots to it.';
  const message = `Node ${node} is to take about ${megabytes(incoming)} and has ${megabytes(free)} free. ${advice}`;
  return [{ verdict: incoming > free && !evicts ? 'fail' : 'warn', node, message }];
}

export const describeBigKey = ({ type, key, db, slot, bytes }: BigKey): string =>
  `The ${type} ${key}${inDatabase(db)} in slot ${slot} takes about ${megabytes(bytes)}`;

export async function bigKeys({ plan, nodes }: PreflightContext): Promise<Concern[]> {
  const concerns: Concern[] = [];
  for (const big of plan.biggestKeys.filter(({ bytes }) => bytes > 2 ** 20)) {
    const { slot, node, type, bytes } = big;
    const move = plan.moves.find(({ from, slots }) => from === node && parseSlots(slots).includes(slot));
    if (!move) continue;
    const inPieces = isRebuildable(type, await readFormatVersion(nodes.get(node)!.admin));
    // A string goes in pieces too, but may not grow past the target's limit.
    const limit =
      !inPieces || type === 'string'
        ? Number((await readSetting(nodes.get(move.to)!.admin, 'proto-max-bulk-len')) ?? Infinity)
        : Infinity;
    const subject = describeBigKey(big);
    if (bytes > limit) {
      concerns.push({
        verdict: 'fail',
        node: move.to,
        message: `${subject}, above proto-max-bulk-len on ${move.to}. Raise that.`,
      });
    } else if (bytes > NOTICEABLE_KEY_BYTES) {
      const message = isScanned(plan, node)
        ? `${subject}. It is copied ${inPieces ? 'in pieces' : 'whole, which stalls both nodes'}; if it is written meanwhile, calls on that one slot wait while it is copied again.`
        : `${subject}. It is copied once, in pieces, and writes to it are replayed.`;
      concerns.push({ verdict: 'warn', node, message });
    }
  }
  return concerns;
}
