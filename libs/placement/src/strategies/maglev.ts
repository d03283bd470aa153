import { PlacementError } from '../errors.ts';
import { seedsOf } from './hash.ts';
import { inIdOrder, type NodeList, quotas, type WeightedNode } from './nodes.ts';
import { HashPicker } from './picker.ts';

export interface MaglevOptions {
  /** Entries in the lookup table: 65,537 unless given. Keep it the same when nodes change, and above 100 a node. */
  tableSize?: number;
}

/** A node's order of preference over the entries, and how many of them it is due. */
export interface MaglevTurn {
  offset: number;
  skip: number;
  quota: number;
}

const DEFAULT_TABLE_SIZE = 65_537;
const MAX_TABLE_SIZE = 2 ** 21;
const EMPTY = 0xffff;

/** Nodes take turns at their most preferred empty entry. A heavier node takes more in each round. */
export function populate(turns: readonly MaglevTurn[], size: number): Uint16Array {
  const entries = new Uint16Array(size).fill(EMPTY);
  const cursors = turns.map((turn) => turn.offset);
  const taken = turns.map(() => 0);
  const rounds = Math.ceil(size / turns.length);
  for (let round = 1; round <= rounds; round++) {
    turns.forEach(({ skip, quota }, node) => {
      let entry = cursors[node]!;
      for (const due = Math.ceil((quota * round) / rounds); taken[node]! < due; taken[node]!++) {
        while (entries[entry] !== EMPTY) entry += entry + skip < size ? skip : skip - size;
        entries[entry] = node;
      }
      cursors[node] = entry;
    });
  }
  return entries;
}

const gcd = (a: number, b: number): number => (b === 0 ? a : gcd(b, a % b));

export class Maglev extends HashPicker {
  readonly bytes: number;
  readonly #entries: Uint16Array;

  constructor(members: readonly WeightedNode[], size: number) {
    super(members);
    const turns = quotas(members, size).map((quota, node) => {
      const [first, second] = seedsOf(members[node]!.id);
      // Only a skip that shares no factor with the size visits every entry: any under a prime, an odd one under 16,384.
      let skip = (second % (size - 1)) + 1;
      while (gcd(size, skip) !== 1) skip++;
      return { offset: first % size, skip, quota };
    });
    this.#entries = populate(turns, size);
    this.bytes = this.#entries.byteLength;
  }

  protected indexAt(hash: number): number {
    return this.#entries[Math.floor(hash * this.#entries.length * 2 ** -32)]!;
  }
}

export function createMaglev(nodes: NodeList, { tableSize = DEFAULT_TABLE_SIZE }: MaglevOptions = {}): Maglev {
  const members = inIdOrder(nodes);
  const least = Math.max(2, members.length);
  if (!Number.isInteger(tableSize) || tableSize < least || tableSize > MAX_TABLE_SIZE) {
    throw new PlacementError(
      'invalid-argument',
      `tableSize must be a whole number from ${least} to ${MAX_TABLE_SIZE} for these nodes, not ${tableSize}.`,
    );
  }
  return new Maglev(members, tableSize);
}
