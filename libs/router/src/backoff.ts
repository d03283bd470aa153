/** The pause before a retry: it doubles from `firstMs` to `mostMs`, and is shortened at random by up to half. */
export const backoff = (failures: number, firstMs: number, mostMs: number): number =>
  Math.min(mostMs, firstMs * 2 ** failures) * (0.5 + Math.random() / 2);
