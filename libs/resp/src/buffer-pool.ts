// A pool of buffers for long requests and replies. Each new buffer adds to the memory outside the heap, whose growth
// makes V8 run a full garbage collection, so buffers are reused.

/** The pool holds buffers whose sizes are the powers of two between these limits. */
const [MIN_POOLED_BYTES, MAX_POOLED_BYTES] = [4 << 10, 4 << 20];
const MAX_KEPT_BYTES = 32 << 20;

/** The free buffers, indexed by the base-2 logarithm of their size. */
const freeBuffers = Array.from({ length: 32 }, (): Buffer[] => []);
let keptBytes = 0;

const sizeClassOf = (size: number) => 32 - Math.clz32(size - 1);

/** Returns a buffer of at least this size, with any contents. */
export function borrow(size: number): Buffer {
  if (size < MIN_POOLED_BYTES || size > MAX_POOLED_BYTES) return Buffer.allocUnsafe(size);
  const free = freeBuffers[sizeClassOf(size)]!.pop();
  keptBytes -= free?.length ?? 0;
  return free ?? Buffer.allocUnsafeSlow(2 ** sizeClassOf(size));
}

/** Whether a borrowed buffer would be overwritten after it was given back. */
export const isReusable = ({ length }: Buffer): boolean => length >= MIN_POOLED_BYTES && length <= MAX_POOLED_BYTES;

/** Returns a buffer from `borrow` to the pool. Nothing may refer to its memory afterwards. */
export function giveBack(buffer: Buffer): void {
  if (!isReusable(buffer) || keptBytes + buffer.length > MAX_KEPT_BYTES) return;
  keptBytes += buffer.length;
  freeBuffers[sizeClassOf(buffer.length)]!.push(buffer);
}

/** Lets the garbage collector have the free buffers. */
export function emptyBufferPool(): void {
  for (const free of freeBuffers) free.length = 0;
  keptBytes = 0;
}

/** Trades a borrowed buffer for a larger one that begins with the same `filled` bytes. */
export function enlarge(buffer: Buffer | undefined, filled: number, size: number): Buffer {
  const larger = borrow(size);
  if (buffer === undefined) return larger;
  buffer.copy(larger, 0, 0, filled);
  giveBack(buffer);
  return larger;
}
