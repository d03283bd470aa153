import type { UseCounts } from '../model/seal.ts';
import type { Observation } from '../model/servers.ts';

const EVERY_MS = 5000;
/** That makes a quarter of an hour. */
const MOST_COUNTS = 180;

/** A server's counts from the last minutes, against which programs that connect for each call stand out. */
export class UseHistory {
  /** Oldest first. */
  counts: UseCounts[] = [];
  #lastAt = 0;
  #epoch = '';

  /** A restart resets the counters, and a new map comes with writes of our own, so after either it begins again. */
  note({ runId, head, countUse }: Observation, elapsed: number): void {
    const epoch = `${runId} ${head?.version}`;
    if (epoch !== this.#epoch) this.forget();
    this.#epoch = epoch;
    if (!countUse || (this.counts.length > 0 && elapsed - this.#lastAt < EVERY_MS)) return;
    this.#lastAt = elapsed;
    this.counts = [...this.counts.slice(1 - MOST_COUNTS), countUse()];
  }

  forget(): void {
    this.counts = [];
  }
}
