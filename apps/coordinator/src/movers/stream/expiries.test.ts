import { expect, test } from 'vitest';
import { MemoryBudget } from '../memory-budget.ts';
import { Expiries } from './expiries.ts';

test('a slot with any number of expiring hashes stays within the budget, and forgets no deadline', () => {
  let isExceeded = false;
  const expiries = new Expiries(new MemoryBudget(() => (isExceeded = true)));
  const keyAt = (index: number) => ({ db: 1, name: Buffer.from(`${index}`.padEnd(1500)) });
  for (let index = 0; index < 50_000; index++) expiries.noteFieldExpiry(7, keyAt(index), 100_000 - index);

  expect(isExceeded).toBe(false);
  const mayHaveLost = (command: string, index: number, time: number, slot = 7) =>
    expiries.mayHaveLostFields(command, slot, keyAt(index), time);
  expect([mayHaveLost('hpersist', 49_999, 50_001), mayHaveLost('rename', 49_999, 50_001)]).toEqual([true, true]);
  expect([mayHaveLost('hpersist', 49_999, 40_000), mayHaveLost('hpersist', 49_999, 50_001, 8)]).toEqual([false, false]);
  expect(mayHaveLost('rpush', -1, 50_001)).toBe(false);
});
