/** One quantity, such as bytes, summed by slot over a sample of the keys in one database of a node. */
export class SlotEstimator {
  readonly #sums = new Map<number, number>();
  #squares = 0;
  #total = 0;

  /** `gathering` are the slots that the key mapping fills on purpose: a home and those of groups. */
  constructor(private readonly gathering: ReadonlySet<number>) {}

  add(slot: number, amount: number): void {
    this.#sums.set(slot, (this.#sums.get(slot) ?? 0) + amount);
    if (this.gathering.has(slot)) return;
    this.#squares += amount * amount;
    this.#total += amount;
  }

  /**
   * Estimates the quantity in each of `slots`, where the node has `scale` times the keys sampled. Plain scaling would
   * magnify sampling noise, and a plan would then move the wrong slots. So differences between slots are shrunk towards
   * the mean by as much as noise explains (the James-Stein estimator). A gathering slot is unlike the others, so it is
   * scaled plainly and says nothing about them.
   */
  estimate(slots: readonly number[], scale: number): number[] {
    const sumOf = (slot: number) => this.#sums.get(slot) ?? 0;
    const alike = slots.filter((slot) => !this.gathering.has(slot));
    const mean = this.#total / alike.length;
    const variation = alike.reduce((total, slot) => total + (sumOf(slot) - mean) ** 2, 0);
    const real = variation > this.#squares ? 1 - this.#squares / variation : 0;
    return slots.map((slot) => {
      const sum = sumOf(slot);
      return sum + (scale - 1) * (this.gathering.has(slot) ? sum : mean + real * (sum - mean));
    });
  }
}
