/** The pause before a retry: it doubles from `firstMs` to `maxMs`, and is shortened at random by up to half. */
export const backoff = (failures: number, firstMs: number, maxMs: number): number =>
  Math.min(maxMs, firstMs * 2 ** failures) * (0.5 + Math.random() / 2);
