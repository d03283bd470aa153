/** Takes the place of the placement library's count, since tables of 16,384 slots would use most of a run's time. */
export const SLOT_COUNT = 8;
