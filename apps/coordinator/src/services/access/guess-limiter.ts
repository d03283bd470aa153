import { SlotwiseError } from '@slotwise/protocol';
import { LRUCache } from 'lru-cache';

export const GUESS_WINDOW_SECONDS = 60;
const GUESSES_ALLOWED = 10;

/** Counts the different wrong guesses from each address, for a minute from its first. */
export class GuessLimiter {
  readonly #wrong = new LRUCache<string, Set<string>>({ max: 10_000, ttl: GUESS_WINDOW_SECONDS * 1000 });

  assertAllowed(address: string, guess?: string): void {
    const wrong = this.#wrong.get(address);
    // A repeated guess reveals nothing new, so it is still told that the token is wrong.
    if (!wrong || wrong.size < GUESSES_ALLOWED || wrong.has(guess ?? '')) return;
    throw new SlotwiseError('too-many-requests', 'Too many wrong tokens came from this address. Wait a minute.');
  }

  count(address: string, guess: string): void {
    const wrong = this.#wrong.get(address);
    if (wrong) wrong.add(guess);
    else this.#wrong.set(address, new Set([guess]));
  }
}
