import { PlacementError } from '../errors.ts';
import type { Key } from '../keys/key-bytes.ts';
import { SLOT_COUNT } from '../table/slot-table.ts';
import { SortedPoints } from './sorted-points.ts';
import { HASH_SPACE, hashKey, hashOfSlot } from './hash.ts';
import { fairShares, inIdOrder, type NodeList, type WeightedNode } from './nodes.ts';
import { HashPicker } from './picker.ts';
import { preferenceLister } from './preference.ts';
import { ketamaHash, ketamaPoints, virtualPoints } from './ring-points.ts';
import type { RingOptions } from './strategy.ts';

export const DEFAULT_LOAD_FACTOR = 1.25;

export interface RingPoint {
  node: string;
  /** From 0 up to 1 around the ring. Slot S stands at (S + 0.5) / 16384. */
  position: number;
}

/** Each key belongs to the first point clockwise from its hash. */
export class Ring extends HashPicker {
  readonly #sorted: SortedPoints;
  readonly #hash: (key: Key) => number;
  readonly #list: ReturnType<typeof preferenceLister>;
  /** With a bound, the ring is cut into one equal part a slot, and the parts are what is counted. */
  readonly #boundedOwners: Uint16Array | undefined;

  constructor(members: readonly WeightedNode[], sorted: SortedPoints, hash: (key: Key) => number, loadFactor?: number) {
    super(members);
    this.#sorted = sorted;
    this.#hash = hash;
    this.#list = preferenceLister(members);
    this.#boundedOwners = loadFactor === undefined ? undefined : boundOwners(members, sorted, loadFactor);
  }

  get bytes(): number {
    return this.#sorted.bytes + (this.#boundedOwners?.byteLength ?? 0);
  }

  protected indexAt(hash: number): number {
    if (this.#boundedOwners) return this.#boundedOwners[Math.floor(hash / (HASH_SPACE / SLOT_COUNT))]!;
    return this.#sorted.owners[this.#sorted.pointAt(hash)]!;
  }

  override pick(key: Key): string {
    return this.ids[this.indexAt(this.#hash(key))]!;
  }

  /** The first node that `accept` takes, going clockwise from the key's own. */
  find(key: Key, accept: (node: WeightedNode) => boolean): string | undefined {
    return this.findFromHash(this.#hash(key), accept);
  }

  findFromHash(hash: number, accept: (node: WeightedNode) => boolean): string | undefined {
    return this.ids[this.#walk(hash, (node) => accept(this.members[node]!))];
  }

  /** The key's node and those that follow it, all distinct and spread over zones. */
  preferenceList(key: Key, count: number): string[] {
    return this.#list(count, (enough) => this.#walk(this.#hash(key), enough));
  }

  /** Each node's part of the hash space. */
  shares(): Map<string, number> {
    const shares = this.ids.map(() => 0);
    if (this.#boundedOwners) {
      for (const owner of this.#boundedOwners) shares[owner]! += 1 / SLOT_COUNT;
    } else {
      const { positions, owners } = this.#sorted;
      positions.forEach((position, point) => {
        shares[owners[point]!]! += (position - (positions[point - 1] ?? positions.at(-1)! - HASH_SPACE)) / HASH_SPACE;
      });
    }
    return new Map(this.ids.map((id, node) => [id, shares[node]!]));
  }

  /** The points in clockwise order, thinned evenly to at most `limit` for drawing. */
  points(limit = Infinity): RingPoint[] {
    const { positions, owners } = this.#sorted;
    const length = Math.min(limit, positions.length);
    return Array.from({ length }, (_, i) => {
      const point = Math.floor((i * positions.length) / length);
      return { node: this.ids[owners[point]!]!, position: positions[point]! / HASH_SPACE };
    });
  }

  #walk(hash: number, accept: (node: number) => boolean): number {
    const first = this.indexAt(hash);
    return accept(first) ? first : firstAccepted(this.members, this.#sorted, hash, accept);
  }
}

export function createRing(nodes: NodeList, { virtualNodes, boundedLoad, preset }: RingOptions = {}): Ring {
  const members = inIdOrder(nodes);
  const factor = loadFactorOf(boundedLoad);
  if (preset === undefined)
    return new Ring(members, new SortedPoints(virtualPoints(members, virtualNodes)), hashKey, factor);
  if (preset !== 'ketama') throw new PlacementError('invalid-argument', 'The only ring preset is ketama.');
  if (virtualNodes !== undefined) {
    throw new PlacementError('invalid-argument', 'The ketama preset fixes the number of points: drop virtualNodes.');
  }
  return new Ring(members, new SortedPoints(ketamaPoints(members)), ketamaHash, factor);
}

export function loadFactorOf(boundedLoad: RingOptions['boundedLoad']): number | undefined {
  if (typeof boundedLoad !== 'number') return boundedLoad ? DEFAULT_LOAD_FACTOR : undefined;
  if (boundedLoad >= 1) return boundedLoad;
  throw new PlacementError('invalid-argument', `boundedLoad must be 1 or more, not ${boundedLoad}.`);
}

export const slotCapacities = (nodes: readonly WeightedNode[], loadFactor: number): number[] =>
  fairShares(nodes, SLOT_COUNT * loadFactor).map(Math.ceil);

/** Ketama gives a very light node no point at all, so such nodes are offered after a full turn. */
function firstAccepted(
  members: readonly WeightedNode[],
  sorted: SortedPoints,
  hash: number,
  accept: (node: number) => boolean,
) {
  const found = sorted.find(hash, accept);
  return found >= 0 ? found : members.findIndex((_, node) => accept(node));
}

/** Every slot first tries its own node, so that only a real surplus goes clockwise to the next node with room. */
function boundOwners(members: readonly WeightedNode[], sorted: SortedPoints, loadFactor: number): Uint16Array {
  const room = slotCapacities(members, loadFactor);
  const owners = new Uint16Array(SLOT_COUNT);
  const surplus: number[] = [];
  for (let slot = 0; slot < SLOT_COUNT; slot++) {
    const owner = sorted.owners[sorted.pointAt(hashOfSlot(slot))]!;
    if (room[owner]! > 0) room[(owners[slot] = owner)]!--;
    else surplus.push(slot);
  }
  for (const slot of surplus) {
    room[(owners[slot] = firstAccepted(members, sorted, hashOfSlot(slot), (node) => room[node]! > 0))]!--;
  }
  return owners;
}
