import { createHash } from 'node:crypto';

/** Choices that follow from a seed. */
export function diceOf(seed) {
  let rolls = 0;
  const below = (limit) => createHash('sha1').update(`${seed} ${rolls++}`).digest().readUInt32BE() % limit;
  return { below, pick: (items) => items[below(items.length)] };
}
