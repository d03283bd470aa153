import murmurhash from 'murmurhash';
import { borrowBytes, type Key } from '../keys/key-bytes.ts';
import { SLOT_COUNT } from '../table/slot-table.ts';

// Every function here decides where stored data lives. Changing one moves keys.

export const HASH_SPACE = 2 ** 32;

/** MurmurHash3 (x86, 32 bits) of a key's bytes. */
export const hashKey = (key: Key, seed = 0): number => murmurhash.v3(borrowBytes(key), seed);

/** Murmur's finaliser: a permutation of the 32-bit integers in which each input bit affects every output bit. */
export function scramble(value: number): number {
  value = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  value = Math.imul(value ^ (value >>> 13), 0xc2b2ae35);
  return (value ^ (value >>> 16)) >>> 0;
}

/** Gives two hashes of a node's id. With only one, two of 1,000 nodes would collide in about one cluster in 9,000. */
export const seedsOf = (id: string): [number, number] => [hashKey(id, 0x736c6f74), hashKey(id, 0x77697365)];

/** A node's own pseudo-random number for `input`. */
export const draw = (input: number, first: number, second: number): number =>
  scramble(scramble(input ^ first) ^ second);

/** Slots stand evenly around the hash space, so a node's slots mirror its arcs of a ring. */
export const hashOfSlot = (slot: number): number => (slot + 0.5) * (HASH_SPACE / SLOT_COUNT);
