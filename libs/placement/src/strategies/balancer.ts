import { PlacementError, quote } from '../errors.ts';
import { inJoinOrder, type NodeList, totalWeight } from './nodes.ts';
import { createRing, loadFactorOf, type Ring } from './ring.ts';
import type { RingOptions } from './strategy.ts';

export interface BalancerOptions extends Omit<RingOptions, 'boundedLoad'> {
  /** How many times its fair share of the work in progress a node may take. 1.25 unless given. */
  boundedLoad?: number;
}

/**
 * Consistent hashing with bounded loads, for work that comes and goes. A key goes to its node on the ring unless that
 * would put the node above ⌈c × its fair share⌉ of all that is held, and then to the next node with room. Work is never
 * moved, so releases elsewhere can leave a node above the bound; it then takes nothing until it is below.
 */
export class Balancer {
  readonly #options: RingOptions;
  readonly #factor: number;
  readonly #holders = new Map<string, string[]>();
  readonly #loads = new Map<string, number>();
  #ring!: Ring;
  #members = new Set<string>();
  #weight = 0;
  /** Held by present members. Work that is still on a departed node raises nobody's bound. */
  #held = 0;

  constructor(nodes: NodeList, { boundedLoad, ...options }: BalancerOptions = {}) {
    this.#options = options;
    this.#factor = loadFactorOf(boundedLoad ?? true)!;
    this.setNodes(nodes);
  }

  /** Changes the nodes. What is held stays where it is until it is released. */
  setNodes(nodes: NodeList): void {
    const members = inJoinOrder(nodes);
    this.#ring = createRing(members, this.#options);
    this.#members = new Set(members.map((node) => node.id));
    this.#weight = totalWeight(members);
    this.#held = members.reduce((sum, node) => sum + this.loadOf(node.id), 0);
  }

  /** Takes one unit of load for a key, and returns the node that bears it. */
  acquire(key: string): string {
    const perWeight = (this.#factor * (this.#held + 1)) / this.#weight;
    // The bounds sum to more than is held, so some node has room. The margin keeps rounding from raising a whole bound.
    const node = this.#ring.find(key, ({ id, weight }) => this.loadOf(id) < perWeight * weight * (1 - 1e-12))!;
    const holders = this.#holders.get(key);
    if (holders) holders.push(node);
    else this.#holders.set(key, [node]);
    this.#count(node, 1);
    return node;
  }

  /** Gives a unit back. A busy key can be held on several nodes: name the one, or its latest is taken. */
  release(key: string, node?: string): void {
    const holders = this.#holders.get(key) ?? [];
    const at = node === undefined ? holders.length - 1 : holders.lastIndexOf(node);
    if (at < 0) {
      const where = node === undefined ? '' : ` on ${quote(node)}`;
      throw new PlacementError('invalid-argument', `${quote(key)} is not held${where}: release it once an acquire.`);
    }
    this.#count(holders.splice(at, 1)[0]!, -1);
    if (holders.length === 0) this.#holders.delete(key);
  }

  loadOf(node: string): number {
    return this.#loads.get(node) ?? 0;
  }

  #count(node: string, change: number): void {
    const load = this.loadOf(node) + change;
    if (load > 0) this.#loads.set(node, load);
    else this.#loads.delete(node);
    if (this.#members.has(node)) this.#held += change;
  }
}

export const createBalancer = (nodes: NodeList, options?: BalancerOptions): Balancer => new Balancer(nodes, options);
