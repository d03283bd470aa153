// A long text is gathered in a buffer before it becomes a string. Each new buffer counts towards the memory outside the
// heap that makes V8 collect all its garbage, so a few are kept and used again.

const MAX_SPARES = 4;
const [MIN_SPARE_BYTES, MAX_SPARE_BYTES] = [1 << 16, 2 << 20];

const spares: Buffer[] = [];

/** A buffer of at least this size. */
export function borrow(size: number): Buffer {
  if (size < MIN_SPARE_BYTES || size > MAX_SPARE_BYTES) return Buffer.allocUnsafe(size);
  return spares.pop() ?? Buffer.allocUnsafeSlow(MAX_SPARE_BYTES);
}

export function giveBack(buffer: Buffer): void {
  if (buffer.length === MAX_SPARE_BYTES && spares.length < MAX_SPARES) spares.push(buffer);
}
