const FIRST_BYTES = 4096;
/** Room that one huge value needed is not kept. */
const MOST_KEPT_BYTES = 4 * 1024 * 1024;

/**
 * Gathers bytes in memory that it uses again and again. V8 collects all its garbage after every 64 MB of new buffers,
 * which would otherwise cost a migration more than the copy itself.
 */
export class ByteBuffer {
  length = 0;
  protected bytes = Buffer.allocUnsafeSlow(FIRST_BYTES);

  append(from: Uint8Array): void {
    this.reserve(from.length);
    this.bytes.set(from, this.length);
    this.length += from.length;
  }

  /** Gives what has been added, and begins anew. The next addition overwrites it. */
  lend(): Buffer {
    const added = this.bytes.subarray(0, this.length);
    if (this.bytes.length > MOST_KEPT_BYTES) this.bytes = Buffer.allocUnsafeSlow(FIRST_BYTES);
    this.length = 0;
    return added;
  }

  /** As `lend`, but in memory of its own, which can be handed to another thread. */
  take(): Buffer {
    const taken = Buffer.allocUnsafeSlow(this.length);
    this.lend().copy(taken);
    return taken;
  }

  protected reserve(count: number): void {
    if (this.length + count <= this.bytes.length) return;
    const larger = Buffer.allocUnsafeSlow(Math.max(2 * this.bytes.length, this.length + count));
    this.bytes.copy(larger, 0, 0, this.length);
    this.bytes = larger;
  }
}
