import { HASH_SPACE } from './hash.ts';

/** Points around the 32-bit hash space, sorted, each with the index of its owner. */
export class SortedPoints {
  readonly positions: Uint32Array;
  readonly owners: Uint16Array;
  /**
   * The hash space is cut into equal arcs, and this is the index of each arc's first point. It replaces a binary
   * search.
   */
  readonly #starts: Uint32Array;
  readonly #shift: number;

  /** Points that coincide go in the order of their owners. */
  constructor(pointsByOwner: readonly Uint32Array[]) {
    const count = pointsByOwner.reduce((sum, points) => sum + points.length, 0);
    const shift = Math.min(31, Math.clz32(count) + 2);
    const starts = new Uint32Array(HASH_SPACE / 2 ** shift + 1);
    for (const points of pointsByOwner) for (let i = 0; i < points.length; i++) starts[(points[i]! >>> shift) + 1]!++;
    for (let arc = 1; arc < starts.length; arc++) starts[arc]! += starts[arc - 1]!;

    const positions = new Uint32Array(count);
    const owners = new Uint16Array(count);
    const ends = starts.slice();
    pointsByOwner.forEach((points, owner) => {
      for (let i = 0; i < points.length; i++) {
        const at = ends[points[i]! >>> shift]!++;
        positions[at] = points[i]!;
        owners[at] = owner;
      }
    });
    // The points are in the order of their arcs now, so an insertion sort has only a few places to move each.
    for (let i = 1; i < count; i++) {
      const position = positions[i]!;
      const owner = owners[i]!;
      let at = i;
      for (; at > 0 && positions[at - 1]! > position; at--) {
        positions[at] = positions[at - 1]!;
        owners[at] = owners[at - 1]!;
      }
      positions[at] = position;
      owners[at] = owner;
    }

    this.positions = positions;
    this.owners = owners;
    this.#starts = starts;
    this.#shift = shift;
  }

  get bytes(): number {
    return this.positions.byteLength + this.owners.byteLength + this.#starts.byteLength;
  }

  /** The first point at or after a hash, wrapping around. */
  pointAt(hash: number): number {
    const { positions } = this;
    let point = this.#starts[hash >>> this.#shift]!;
    while (point < positions.length && positions[point]! < hash) point++;
    return point === positions.length ? 0 : point;
  }

  /** The first owner clockwise from a hash that `accept` takes, or -1 after a full turn. */
  find(hash: number, accept: (owner: number) => boolean): number {
    const { owners } = this;
    for (let step = 0, point = this.pointAt(hash); step < owners.length; step++) {
      if (accept(owners[point]!)) return owners[point]!;
      if (++point === owners.length) point = 0;
    }
    return -1;
  }
}
