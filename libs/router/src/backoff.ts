/** The pause before a retry: it doubles from `firstMs` to `mostMs`, and its upper half is left to chance. */
export const backoff = (failures: number, firstMs: number, mostMs: number): number =>
  Math.min(mostMs, firstMs * 2 ** failures) * (0.5 + Math.random() / 2);
