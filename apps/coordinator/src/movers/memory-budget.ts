const MOST_BYTES = 64 * 1024 * 1024;
/** What a remembered key takes beyond its name. */
const ENTRY_BYTES = 150;

/** Bounds the memory that one pass spends on remembering keys: stale ones, big ones, streams and hashes with field expiries. */
export class MemoryBudget {
  #bytes = 0;

  constructor(private readonly onExceeded: () => void) {}

  spend(name: string): void {
    const before = this.#bytes;
    this.#bytes += name.length + ENTRY_BYTES;
    if (before <= MOST_BYTES && this.#bytes > MOST_BYTES) this.onExceeded();
  }

  refund(name: string): void {
    this.#bytes -= name.length + ENTRY_BYTES;
  }
}
