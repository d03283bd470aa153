import { fillTable, type SlotTable } from '../table/slot-table.ts';
import { type NodeList, unweighted } from './nodes.ts';
import { HashPicker } from './picker.ts';

/** The baseline: even, but nearly every key moves when the number of nodes changes. */
export class Modulo extends HashPicker {
  readonly bytes = 0;

  protected indexAt(hash: number): number {
    // This equals `%`, which is a slow floating-point operation on hashes above 2^31.
    return hash - Math.floor(hash / this.ids.length) * this.ids.length;
  }

  /** A slot's number is its hash here: evenly spaced hashes would all leave one remainder. */
  override table(): SlotTable {
    return fillTable((slot) => this.pickHash(slot));
  }
}

export const createModulo = (nodes: NodeList): Modulo => new Modulo(unweighted('modulo', nodes));
