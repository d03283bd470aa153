import type { Key } from '../keys/key-bytes.ts';
import { createKeyMapper } from '../keys/key-mapper.ts';
import type { KeyMapping } from '../keys/key-mapping.ts';
import { checkTable, fillTable, SLOT_COUNT, type SlotTable } from '../table/slot-table.ts';
import { hashKey, hashOfSlot } from './hash.ts';
import type { WeightedNode } from './nodes.ts';

/** Chooses a node for a key. A picker never changes: make a new one when the nodes do. */
export interface NodePicker {
  /** The id of the key's node. */
  pick(key: Key): string;
  /** The size of its lookup structure. */
  readonly bytes: number;
}

/** A method that places hashes. Keys and slots both become hashes, so the two uses share all that decides. */
export abstract class HashPicker implements NodePicker {
  abstract readonly bytes: number;
  protected readonly ids: readonly string[];

  constructor(protected readonly members: readonly WeightedNode[]) {
    this.ids = members.map((node) => node.id);
  }

  protected abstract indexAt(hash: number): number;

  pick(key: Key): string {
    return this.ids[this.indexAt(hashKey(key))]!;
  }

  /** The node of an unsigned 32-bit hash that you computed yourself. */
  pickHash(hash: number): string {
    return this.ids[this.indexAt(hash >>> 0)]!;
  }

  /** The owner of each of the 16,384 slots. */
  table(): SlotTable {
    return fillTable((slot) => this.pickHash(hashOfSlot(slot)));
  }
}

/** Key to slot to node, as a Slotwise client routes. */
export function createTablePicker(table: SlotTable, keyMapping?: KeyMapping): NodePicker {
  checkTable(table);
  const { slotOf } = createKeyMapper(keyMapping);
  const ids = [...new Set(table)];
  const indexOf = new Map(ids.map((id, index) => [id, index]));
  const owners = new Uint16Array(SLOT_COUNT).map((_, slot) => indexOf.get(table[slot]!)!);
  return { pick: (key) => ids[owners[slotOf(key)]!]!, bytes: owners.byteLength };
}
