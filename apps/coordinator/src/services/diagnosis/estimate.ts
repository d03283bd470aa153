/** One quantity, such as bytes, summed by slot over a sample of a node's keys. */
export class Tally {
  readonly #sums = new Map<number, number>();
  #squares = 0;
  total = 0;

  add(slot: number, amount: number): void {
    this.#sums.set(slot, (this.#sums.get(slot) ?? 0) + amount);
    this.#squares += amount * amount;
    this.total += amount;
  }

  /**
   * The quantity in each of `slots`, where the node has `scale` times the keys sampled. Plain scaling would blow
   * chance up into fat and thin slots, and a plan would then move the wrong ones. So the keys that were not seen follow
   * the sample's unevenness only as far as that exceeds what chance explains (James and Stein's estimator).
   */
  estimate(slots: readonly number[], scale: number): number[] {
    const sums = slots.map((slot) => this.#sums.get(slot) ?? 0);
    const mean = this.total / slots.length;
    const spread = sums.reduce((total, sum) => total + (sum - mean) ** 2, 0);
    const real = spread > this.#squares ? 1 - this.#squares / spread : 0;
    return sums.map((sum) => sum + (scale - 1) * (mean + real * (sum - mean)));
  }
}
