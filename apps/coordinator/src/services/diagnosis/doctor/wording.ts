import { firstOf } from '../../../model/figures.ts';

export const wholePercent = (share: number): string => `${Math.round(share * 100)}%`;

/** Lists the first five items, and says how many more there are. */
export const firstFew = (items: readonly string[]): string => firstOf(items, 5);
