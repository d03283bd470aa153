import type { Durations } from '../decide/duration.ts';

/** How far a running migration has come. `copied` and `deleted` are shares of all its keys. */
export interface ProgressSample {
  at: number;
  bytes: number;
  copied: number;
  deleted: number;
}

/** A rate counts after `least` seconds. It is averaged over as long as the migration has left, within the other two bounds. */
const SECONDS = { least: 1, shortest: 8, longest: 120 };
/** The start of a copy is unsteady. Until this much of it has been seen, the rest is taken to go at its rate limit. */
const SETTLING_SECONDS = 5;
/** The hand-over is usually a moment. One that lasts longer waits for writes, disks or replicas, for a time unknown. */
const USUAL_HAND_OVER_SECONDS = 3;

const secondsBetween = (first: ProgressSample, last: ProgressSample) => (last.at - first.at) / 1000;

/** Predicts the end of a migration from its readings, for as long as its state and its rate limit stay the same. */
export class TimeLeft {
  #readings: ProgressSample[] = [];
  #window = SECONDS.shortest;
  /** How many times longer than planned the copy took where nothing limited it. The clean-up is slowed alike. */
  #slowdown = 1;

  constructor(
    private readonly planned: Durations,
    private readonly maxBytesPerSecond = Infinity,
  ) {}

  /** Takes the next reading, and gives the seconds left if they can be told. */
  after(now: ProgressSample): number | undefined {
    const last = this.#readings.at(-1);
    // Neither the time before the first byte nor that of an attempt which was given up tells the pace.
    const beginsAnew = !last || now.bytes === 0 || now.copied < last.copied || (now.copied === 1 && last.copied < 1);
    this.#readings = beginsAnew ? [] : this.#readings.filter((reading) => secondsBetween(reading, now) <= this.#window);
    this.#readings.push(now);
    const left = now.copied < 1 ? this.#whileCopying(now) : this.#afterCopying(now);
    if (!(left > 0 && left < Infinity)) return undefined;
    this.#window = Math.min(Math.max(left, SECONDS.shortest), SECONDS.longest);
    return left;
  }

  get bytesPerSecond(): number {
    const now = this.#readings.at(-1);
    const first = now && this.#readings.find((reading) => secondsBetween(reading, now) <= SECONDS.shortest);
    return first && first !== now ? Math.floor((now.bytes - first.bytes) / secondsBetween(first, now)) : 0;
  }

  #whileCopying(now: ProgressSample): number {
    // The oldest third is left out, so that a slow start is soon forgotten.
    const first = this.#readings[Math.floor(this.#readings.length / 3)]!;
    const seen = secondsBetween(first, now);
    const gained = now.copied - first.copied;
    if (seen < SECONDS.least || gained === 0) return NaN;
    const secondsAtLimit = (now.bytes - first.bytes) / gained / this.maxBytesPerSecond;
    const isLimited = secondsAtLimit > this.planned.copy;
    const unseen = isLimited ? Math.max(0, SETTLING_SECONDS - seen) : 0;
    const whole = (seen + unseen) / (gained + (unseen && unseen / secondsAtLimit));
    this.#slowdown = isLimited ? 1 : Math.max(1, whole / this.planned.copy);
    return whole * (1 - now.copied) + this.#plannedCleanUp(now);
  }

  #afterCopying(now: ProgressSample): number {
    const first = this.#readings[0]!;
    const firstDeleting = this.#readings.find(({ deleted }) => deleted > first.deleted);
    if (!firstDeleting) return secondsBetween(first, now) < USUAL_HAND_OVER_SECONDS ? this.#plannedCleanUp(now) : NaN;
    const seen = secondsBetween(firstDeleting, now);
    if (seen < SECONDS.least) return this.#plannedCleanUp(now);
    return (seen * (1 - now.deleted)) / (now.deleted - firstDeleting.deleted);
  }

  #plannedCleanUp({ deleted }: ProgressSample): number {
    return this.planned.cleanUp * this.#slowdown * (1 - deleted);
  }
}
