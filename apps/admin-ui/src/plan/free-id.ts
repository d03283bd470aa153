/** An id that is not taken and carries on from the last: redis-4 after redis-3, cache-08 after cache-07, or else n1, n2, … */
export function freeId(taken: readonly string[]): string {
  const [, stem = 'n', digits = String(taken.length)] = /^(\D*)(\d{1,9})$/.exec(taken.at(-1) ?? '') ?? [];
  for (let number = Number(digits) + 1; ; number++) {
    const id = stem + String(number).padStart(digits.length, '0');
    if (!taken.includes(id)) return id;
  }
}
