/** One quantity, such as bytes, summed by slot over a sample of a node's keys. */
export class SlotEstimator {
  readonly #sums = new Map<number, number>();
  #squares = 0;
  total = 0;

  add(slot: number, amount: number): void {
    this.#sums.set(slot, (this.#sums.get(slot) ?? 0) + amount);
    this.#squares += amount * amount;
    this.total += amount;
  }

  /**
   * Estimates the quantity in each of `slots`, where the node has `scale` times the keys sampled. Plain scaling would
   * magnify sampling noise, and a plan would then move the wrong slots. So differences between slots are shrunk towards
   * the mean by as much as noise explains (the James-Stein estimator).
   */
  estimate(slots: readonly number[], scale: number): number[] {
    const sums = slots.map((slot) => this.#sums.get(slot) ?? 0);
    const mean = this.total / slots.length;
    const variation = sums.reduce((total, sum) => total + (sum - mean) ** 2, 0);
    const real = variation > this.#squares ? 1 - this.#squares / variation : 0;
    return sums.map((sum) => sum + (scale - 1) * (mean + real * (sum - mean)));
  }
}
