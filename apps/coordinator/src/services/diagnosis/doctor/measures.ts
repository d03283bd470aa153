import { whole } from '@slotwise/protocol';
import { megabytes } from '../../../model/figures.ts';

/** The loads that nodes share. Below its `least` on a node, an imbalance is noise and does no harm. */
export const MEASURES = [
  { field: 'bytes', noun: 'memory', least: 2 ** 20, show: megabytes },
  { field: 'callsPerSecond', noun: 'traffic', least: 100, show: (calls: number) => `${whole(calls)} calls a second` },
] as const;

export type Measure = (typeof MEASURES)[number];
