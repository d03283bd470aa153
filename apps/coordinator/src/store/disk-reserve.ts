import { randomBytes } from 'node:crypto';
import { closeSync, fstatSync, ftruncateSync, openSync, writeSync } from 'node:fs';

/** This is enough for SQLite to checkpoint its whole log, and for the largest cluster to end several freezes. */
const RESERVE_BYTES = 8 * 1024 * 1024;
/** A full disk counts as usable again once it has this much free beside the reserve. */
const HEADROOM_BYTES = 1024 * 1024;
const CHUNK_BYTES = 256 * 1024;

/** A file that only takes up disk space, so that the space is there for a write that cannot wait. */
export class DiskReserve {
  readonly #fd: number;

  constructor(file: string) {
    this.#fd = openSync(file, 'a', 0o600);
  }

  /** Takes as much of the reserve as the disk has room for, and gives whether there is room for other writes too. */
  refill(): boolean {
    const size = () => fstatSync(this.#fd).size;
    try {
      // Random bytes take up space on a file system that compresses, too.
      while (size() < RESERVE_BYTES + HEADROOM_BYTES) writeSync(this.#fd, randomBytes(CHUNK_BYTES));
      return true;
    } catch {
      return false;
    } finally {
      if (size() > RESERVE_BYTES) ftruncateSync(this.#fd, RESERVE_BYTES);
    }
  }

  /** Frees the space only while `write` runs, so that whatever filled the disk has little chance to take it. */
  async lend<T>(write: () => Promise<T>): Promise<T> {
    ftruncateSync(this.#fd, 0);
    try {
      return await write();
    } finally {
      this.refill();
    }
  }

  close(): void {
    closeSync(this.#fd);
  }
}
