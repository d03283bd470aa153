import { parseSlots } from '@slotwise/placement';
import { heldSlotsOf, overlaps } from '../../decide/held-keys.ts';
import type { Published } from '../../model/published.ts';
import { describeKey } from '../../redis/db-key.ts';
import { databasesWithSlots } from '../key-space.ts';
import { scanStrays } from '../strays/find.ts';
import { isSetAside } from '../strays/set-aside.ts';
import { type Concern, checkEachNode, type PreflightContext } from './preflight-context.ts';

/** A plan looks through no more keys than this on all its targets together. The migration looks through every key. */
const KEYS_SEARCHED = 20_000;

/** Tells of the keys that targets already have of the slots that are to come, since those will be set aside. */
export function heldKeys(
  { cluster, nodes, targets, incoming }: PreflightContext,
  published: Published,
  searches: boolean,
): Promise<Concern[]> {
  const outcome = 'under slotwise:held:, where no client sees them';
  return checkEachNode(targets, async (node) => {
    const held = heldSlotsOf(cluster, node);
    if (incoming.get(node)!.some((move) => overlaps(move, held))) {
      const message = `Node ${node} holds keys of these slots that may be last copies, and the move would set them aside ${outcome}. Settle them first with slotwise check.`;
      return [{ verdict: 'fail', node, message }];
    }
    if (!searches || cluster.purpose === 'cache') return [];

    const slots = new Set(incoming.get(node)!.flatMap((move) => parseSlots(move.slots)));
    let searched = 0;
    const databases = databasesWithSlots(cluster.keyMapping, (slot) => slots.has(slot));
    for await (const { scanned, byOwner } of scanStrays(published, nodes.get(node)!.admin, { databases })) {
      const stray = [...byOwner.values()].flat().find(({ name, slot }) => slots.has(slot) && !isSetAside(name));
      if (stray) {
        const message = `Node ${node} already has keys of these slots, such as ${describeKey(stray)}. Those that may be last copies will be held ${outcome}. See them with slotwise check.`;
        return [{ verdict: 'warn', node, message }];
      }
      if ((searched += scanned) >= KEYS_SEARCHED / targets.length) break;
    }
    return [];
  });
}
