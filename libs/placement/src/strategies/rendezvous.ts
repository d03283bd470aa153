import type { Key } from '../keys/key-bytes.ts';
import { draw, hashKey, seedsOf } from './hash.ts';
import { inIdOrder, type NodeList, totalWeight, type WeightedNode } from './nodes.ts';
import { HashPicker } from './picker.ts';
import { preferenceLister } from './preference.ts';

/**
 * Every node draws an exponential waiting time for the key, at a rate that is its weight, and the shortest wins. A
 * node's draw does not depend on the others, so no key ever moves between two nodes that stay as they are.
 */
export class Rendezvous extends HashPicker {
  readonly bytes: number;
  readonly #seeds: Int32Array;
  readonly #meanWaits: Float64Array;
  readonly #totalWeight: number;
  readonly #list: ReturnType<typeof preferenceLister>;

  constructor(members: readonly WeightedNode[]) {
    super(members);
    this.#seeds = Int32Array.from(members.flatMap((node) => seedsOf(node.id)));
    this.#meanWaits = Float64Array.from(members, (node) => 1 / node.weight);
    this.#totalWeight = totalWeight(members);
    this.#list = preferenceLister(members);
    this.bytes = this.#seeds.byteLength + this.#meanWaits.byteLength;
  }

  protected indexAt(hash: number): number {
    const seeds = this.#seeds;
    const meanWaits = this.#meanWaits;
    let winner = 0;
    let shortest = Infinity;
    for (let node = 0; node < meanWaits.length; node++) {
      const chance = chanceOf(hash, seeds, node);
      // -ln(1 - x) is at least x, which rules out nearly every node without a logarithm.
      if (chance * meanWaits[node]! >= shortest) continue;
      const wait = waitOf(chance, meanWaits[node]!);
      if (wait < shortest) {
        shortest = wait;
        winner = node;
      }
    }
    return winner;
  }

  /** The key's node and its runners-up, spread over zones. */
  preferenceList(key: Key, count: number): string[] {
    const hash = hashKey(key);
    return this.#list(count, (enough) => {
      // About limit × total weight nodes wait less than the limit, so only those few need sorting.
      let limit = (2 * count + 2) / this.#totalWeight;
      while (!this.#soonerThan(limit, hash).some(({ node }) => enough(node))) limit *= 4;
    });
  }

  #soonerThan(limit: number, hash: number): { node: number; wait: number }[] {
    const meanWaits = this.#meanWaits;
    const found = [];
    for (let node = 0; node < meanWaits.length; node++) {
      const chance = chanceOf(hash, this.#seeds, node);
      if (chance * meanWaits[node]! > limit) continue;
      const wait = waitOf(chance, meanWaits[node]!);
      if (wait <= limit) found.push({ node, wait });
    }
    return found.sort((a, b) => a.wait - b.wait);
  }
}

const waitOf = (chance: number, mean: number) => -Math.log(1 - chance) * mean;

const chanceOf = (hash: number, seeds: Int32Array, node: number) =>
  (draw(hash, seeds[2 * node]!, seeds[2 * node + 1]!) + 0.5) * 2 ** -32;

export const createRendezvous = (nodes: NodeList): Rendezvous => new Rendezvous(inIdOrder(nodes));
