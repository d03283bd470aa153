import type { RangeRow } from './range-table.ts';

export interface RingOptions {
  /** Points for a node of weight 1. */
  virtualNodes?: number;
  /** No node gets more than this many times its fair share of the hash space. `true` means 1.25. */
  boundedLoad?: number | boolean;
  /** `ketama` places keys as libmemcached's weighted ketama does. */
  preset?: 'ketama';
}

/** How slots, or keys, are shared among nodes. */
export type Strategy =
  | { type: 'slots' }
  | ({ type: 'ring' } & RingOptions)
  | { type: 'range'; ranges?: RangeRow[] }
  | { type: 'rendezvous' }
  | { type: 'jump' }
  | { type: 'maglev' }
  | { type: 'modulo' };
