// Long requests and replies are gathered in buffers. Each new buffer counts towards the memory outside the heap that
// makes V8 collect all its garbage, so some are kept and used again.

/** Spares come in the powers of two between these sizes. */
const [MIN_SPARE_BYTES, MAX_SPARE_BYTES] = [4 << 10, 4 << 20];
const MAX_KEPT_BYTES = 32 << 20;

/** The spares of each size, by its logarithm. */
const spares = Array.from({ length: 32 }, (): Buffer[] => []);
let keptBytes = 0;

const rankOf = (size: number) => 32 - Math.clz32(size - 1);

/** A buffer of at least this size. */
export function borrow(size: number): Buffer {
  if (size < MIN_SPARE_BYTES || size > MAX_SPARE_BYTES) return Buffer.allocUnsafe(size);
  const spare = spares[rankOf(size)]!.pop();
  keptBytes -= spare?.length ?? 0;
  return spare ?? Buffer.allocUnsafeSlow(2 ** rankOf(size));
}

/** Whether a borrowed buffer would be overwritten after it was given back. */
export const isReusable = ({ length }: Buffer): boolean => length >= MIN_SPARE_BYTES && length <= MAX_SPARE_BYTES;

/** Takes what `borrow` gave, once nothing has a view of it. */
export function giveBack(buffer: Buffer): void {
  if (!isReusable(buffer) || keptBytes + buffer.length > MAX_KEPT_BYTES) return;
  keptBytes += buffer.length;
  spares[rankOf(buffer.length)]!.push(buffer);
}

/** Trades a borrowed buffer for a larger one that begins with the same `filled` bytes. */
export function enlarge(buffer: Buffer | undefined, filled: number, size: number): Buffer {
  const larger = borrow(size);
  if (buffer === undefined) return larger;
  buffer.copy(larger, 0, 0, filled);
  giveBack(buffer);
  return larger;
}
