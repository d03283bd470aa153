import { enlarge, giveBack } from './buffer-pool.ts';

const EMPTY: Buffer = Buffer.alloc(0);
/** Room that one huge value needed is not kept. */
const MOST_KEPT_BYTES = 4 * 1024 * 1024;

/** Gathers bytes in memory from the buffer pool. */
export class ByteBuffer {
  length = 0;
  protected bytes = EMPTY;

  get capacity(): number {
    return this.bytes.length;
  }

  append(from: Uint8Array): void {
    this.reserve(from.length);
    this.bytes.set(from, this.length);
    this.length += from.length;
  }

  /** Adds this many bytes, and gives them for the caller to fill. */
  extend(count: number): Buffer {
    this.reserve(count);
    return this.bytes.subarray(this.length, (this.length += count));
  }

  /** Gives what has been added, and begins anew. The next addition overwrites it. */
  lend(): Buffer {
    const added = this.bytes.subarray(0, this.length);
    if (this.bytes.length > MOST_KEPT_BYTES) this.bytes = EMPTY;
    this.length = 0;
    return added;
  }

  /** Lets others overwrite its memory, and so all that it has lent. A buffer that is never released is just garbage. */
  release(): void {
    giveBack(this.bytes);
    this.bytes = EMPTY;
    this.length = 0;
  }

  protected reserve(count: number): void {
    if (this.length + count <= this.bytes.length) return;
    this.bytes = enlarge(this.bytes, this.length, Math.max(2 * this.length, this.length + count));
  }
}
