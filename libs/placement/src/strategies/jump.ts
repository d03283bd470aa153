import { PlacementError, quote } from '../errors.ts';
import { scramble } from './hash.ts';
import { type NodeList, unweighted } from './nodes.ts';
import { HashPicker } from './picker.ts';

// The two halves of 2862933555777941757, the multiplier of Lamping and Veach's generator.
const MULTIPLIER_HIGH = 0x27bb2ee6;
const MULTIPLIER_LOW = 0x87b0b0fd;
const MAX_BUCKETS = 2 ** 31 - 1;

/** The 64-bit generator runs on two 32-bit halves, as BigInt would allocate at every step. */
function jumpHalves(high: number, low: number, buckets: number): number {
  let bucket = 0;
  for (;;) {
    const nextLow = (Math.imul(low, MULTIPLIER_LOW) + 1) >>> 0;
    // The product is off by at most 2^11 as a double, and the exact difference is a multiple of 2^32.
    const carry = Math.floor((low * MULTIPLIER_LOW - nextLow) * 2 ** -32 + 0.5);
    high = (Math.imul(high, MULTIPLIER_LOW) + Math.imul(low, MULTIPLIER_HIGH) + carry) | 0;
    low = nextLow;
    const next = (bucket + 1) * (2 ** 31 / ((high >>> 1) + 1));
    if (next >= buckets) return bucket;
    bucket = next | 0;
  }
}

/** Jump consistent hash of a 64-bit key, signed or not: a bucket from 0 up to `buckets`. */
export function jumpHash(key: bigint | number, buckets: number): number {
  if (!Number.isInteger(buckets) || buckets < 1 || buckets > MAX_BUCKETS) {
    throw new PlacementError('invalid-argument', `Jump takes 1 to ${MAX_BUCKETS} buckets, not ${buckets}.`);
  }
  if (typeof key === 'number' ? !Number.isSafeInteger(key) : key >= 2n ** 64n || key < -(2n ** 63n)) {
    throw new PlacementError('invalid-argument', `${key} is not an exact 64-bit integer. Above 2^53, pass a bigint.`);
  }
  const bits = BigInt.asUintN(64, BigInt(key));
  return jumpHalves(Number(bits >> 32n), Number(bits & 0xffffffffn), buckets);
}

/** Nodes are numbered buckets, so they can only be added, or taken away, at the end. */
export class Jump extends HashPicker {
  readonly bytes = 0;

  protected indexAt(hash: number): number {
    return jumpHalves(scramble(hash) | 0, hash, this.ids.length);
  }

  /** The picker for a changed list of nodes. It refuses a change that would renumber those that stay. */
  withNodes(nodes: NodeList): Jump {
    const next = createJump(nodes);
    const before = new Map(this.ids.map((id, bucket) => [id, bucket]));
    const shifted = next.ids.findIndex((id, bucket) => (before.get(id) ?? bucket) !== bucket);
    if (shifted < 0) return next;
    const staying = new Set(next.ids);
    const leaver = this.ids.find((id) => !staying.has(id));
    throw new PlacementError(
      'unsupported-change',
      (leaver === undefined
        ? `Jump numbers its nodes, and this order renumbers ${quote(next.ids[shifted]!)}. Add nodes at the end`
        : `Jump can remove only its last node, ${quote(this.ids.at(-1)!)}: without ${quote(leaver)} the later nodes ` +
          'are renumbered and trade keys. Replace that node with a new one') + ', or use slots or rendezvous.',
    );
  }
}

export const createJump = (nodes: NodeList): Jump => new Jump(unweighted('jump', nodes));
