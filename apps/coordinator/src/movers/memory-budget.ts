const MOST_BYTES = 64 * 1024 * 1024;
/** Past this many bytes of copied keys' names, clean-up scans again instead. */
const MOST_NAME_BYTES = 32 * 1024 * 1024;
/** What a remembered key takes beyond its name. */
const ENTRY_BYTES = 150;

/** Bounds the memory that one pass spends on remembering keys: changed ones, big ones, streams and copied ones. */
export class MemoryBudget {
  #bytes = 0;
  #nameBytes = 0;

  constructor(private readonly onExceeded: () => void) {}

  spend(name: string): void {
    const before = this.#bytes;
    this.#bytes += name.length + ENTRY_BYTES;
    if (before <= MOST_BYTES && this.#bytes > MOST_BYTES) this.onExceeded();
  }

  /** Counts more names of copied keys, and answers whether there is still room for all of them. */
  keepsNames(bytes: number): boolean {
    return (this.#nameBytes += bytes) <= MOST_NAME_BYTES;
  }

  refund(name: string): void {
    this.#bytes -= name.length + ENTRY_BYTES;
  }
}
