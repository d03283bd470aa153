import { createHash } from 'node:crypto';

/** Choices that follow from a seed. */
export function diceOf(seed) {
  let rolls = 0;
  const below = (limit) => createHash('sha1').update(`${seed} ${rolls++}`).digest().readUInt32BE() % limit;
  const draw = (deck) => deck.splice(below(deck.length), 1)[0];
  const shuffle = ([...deck]) => Array.from({ length: deck.length }, () => draw(deck));
  return { below, draw, shuffle, pick: (items) => items[below(items.length)] };
}
