import { Spool, type SpoolSpace } from './spool.ts';

/** The names lie unused until clean-up, so all but about 4 MB of them wait on disk. */
const SEGMENTS_IN_MEMORY = 16;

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
  add(...command: Buffer[]): void {
    const length = Buffer.allocUnsafe(4);
    length.writeUInt32LE(command.reduce((sum, part) => sum + part.length, 0));
    const earlier = this.#lastPush;
    this.#lastPush = this.#spool.push(length, ...command).then(() => earlier, this.drop);
  }

  /** Gives each command once, also to several readers at a time. Gives nothing if there was no room for all of them. */
  async take(): Promise<AsyncIterable<Buffer> | undefined> {
    this.#spool.end();
    await this.#lastPush;
    this.space.expendable.delete(this.drop);
    return this.#isDropped ? undefined : this.#commands();
  }

  async *#commands(): AsyncGenerator<Buffer> {
    for (let segment; (segment = await this.#spool.shift());) {
      const bytes = segment.lend();
      for (let at = 0; at < bytes.length;)
        yield Buffer.from(bytes.subarray(at + 4, (at += 4 + bytes.readUInt32LE(at))));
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
