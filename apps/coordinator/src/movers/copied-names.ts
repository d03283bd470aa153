import { Spool, type SpoolSpace } from './spool.ts';

/** The names lie unused until clean-up, so all but about 4 MB of them wait on disk. */
const SEGMENTS_IN_MEMORY = 16;

/** Each command is stored behind its length and its database. */
const HEADER_BYTES = 8;

/** An UNLINK of keys in one database. */
export interface Deletion {
  db: number;
  command: Buffer;
}

/**
 * The names of the keys that one source has sent, so that clean-up can delete them without scanning. They grow with every
 * write for as long as a move lasts, so they are dropped when the spools run out of room.
 */
export class CopiedNames {
  readonly #spool: Spool;
  #lastPush: Promise<void> | undefined;
  #isDropped = false;

  constructor(
    private readonly space: SpoolSpace,
    signal: AbortSignal,
  ) {
    this.#spool = new Spool(space, SEGMENTS_IN_MEMORY);
    space.expendable.add(this.drop);
    signal.addEventListener('abort', this.drop);
  }

  /** Takes the names as an UNLINK command, which may be in parts. */
  add(db: number, ...command: Buffer[]): void {
    const header = Buffer.allocUnsafe(HEADER_BYTES);
    header.writeUInt32LE(command.reduce((sum, part) => sum + part.length, 0));
    header.writeUInt32LE(db, 4);
    const earlier = this.#lastPush;
    this.#lastPush = this.#spool.push(header, ...command).then(() => earlier, this.drop);
  }

  /** Gives each command once, also to several readers at a time. Gives nothing if there was no room for all of them. */
  async take(): Promise<AsyncIterable<Deletion> | undefined> {
    this.#spool.end();
    await this.#lastPush;
    this.space.expendable.delete(this.drop);
    return this.#isDropped ? undefined : this.#commands();
  }

  async *#commands(): AsyncGenerator<Deletion> {
    for (let segment; (segment = await this.#spool.shift());) {
      const bytes = segment.lend();
      for (let at = 0; at < bytes.length;) {
        const [length, db] = [bytes.readUInt32LE(at), bytes.readUInt32LE(at + 4)];
        yield { db, command: Buffer.from(bytes.subarray(at + HEADER_BYTES, (at += HEADER_BYTES + length))) };
      }
      segment.release();
    }
  }

  /** Gives the room back. */
  readonly drop = (): void => {
    this.#isDropped = true;
    this.space.expendable.delete(this.drop);
    this.#spool.close().catch(() => {});
  };
}
