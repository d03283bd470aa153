const MINUTE_MS = 60_000;
const MINUTES_KEPT = 24 * 60;

/** A cluster's commands a second over the last day, by the minute. */
export class RecentLoad {
  readonly #minutes: { minute: number; sum: number; count: number; peak: number }[] = [];

  record(rate: number): void {
    const minute = Math.floor(Date.now() / MINUTE_MS);
    if (this.#minutes.at(-1)?.minute !== minute) this.#minutes.push({ minute, sum: 0, count: 0, peak: 0 });
    if (this.#minutes.length > MINUTES_KEPT) this.#minutes.shift();
    const last = this.#minutes.at(-1)!;
    last.sum += rate;
    last.count++;
    last.peak = Math.max(last.peak, rate);
  }

  get average(): number {
    const count = this.#minutes.reduce((total, { count }) => total + count, 0);
    return this.#minutes.reduce((total, { sum }) => total + sum / count, 0);
  }

  get peak(): number {
    return Math.max(0, ...this.#minutes.map(({ peak }) => peak));
  }
}
