import { randomUUID } from 'node:crypto';
import { type FileHandle, open, statfs, unlink } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '@slotwise/protocol';
import pLimit from 'p-limit';
import { megabytes } from '../model/figures.ts';
import { ByteBuffer } from '../redis/byte-buffer.ts';

/** Buffers come in powers of two, so this leaves room for the push that fills a segment. */
const SEGMENT_BYTES = 224 * 1024;
/** The spools of one attempt hold this much in memory between them, and the rest on disk. */
const MEMORY_BYTES = 32 * 1024 * 1024;
/** The database shares the disk, so a spool never takes the last of it. */
const FREE_DISK_BYTES = 1024 * 1024 * 1024;

export class SpoolFullError extends Error {}

/** The memory and the disk that the spools of one attempt share. */
export class SpoolSpace {
  memoryBytes = 0;
  diskBytes = 0;

  constructor(
    readonly dir: string,
    private readonly mostBytes: number,
  ) {}

  get isMemoryFull(): boolean {
    return this.memoryBytes > Math.min(MEMORY_BYTES, this.mostBytes);
  }

  /** Throws unless the disk has room for all that is counted in `diskBytes`, of which `bytes` are yet to be written. */
  async assertRoom(bytes: number): Promise<void> {
    if (this.memoryBytes + this.diskBytes > this.mostBytes) {
      throw new Error(`it may hold ${megabytes(this.mostBytes)}`);
    }
    const { bavail, bsize } = await statfs(this.dir);
    if (bavail * bsize - bytes < FREE_DISK_BYTES) {
      throw new Error(`it leaves ${megabytes(FREE_DISK_BYTES)} of the data folder's disk free`);
    }
  }
}

interface Segment {
  bytes: ByteBuffer;
  length: number;
  /** Where it is in the file, once its bytes are on their way there. */
  position?: number;
}

/**
 * A queue of bytes that takes what a source sends at once, however slowly it is used. So a pause or a rate limit neither
 * keeps the source's fork alive nor fills its buffer. Its file has no name, and so is gone after a crash too.
 */
export class Spool {
  readonly #segments: Segment[] = [];
  readonly #inTurn = pLimit(1);
  #file: FileHandle | undefined;
  #fileBytes = 0;
  #segmentsInFile = 0;
  #hasEnded = false;
  #wake = () => {};

  constructor(
    private readonly space: SpoolSpace,
    private readonly segmentsInMemory = Infinity,
  ) {}

  get isEmpty(): boolean {
    return this.#segments.length === 0;
  }

  /** Whether no whole segment is waiting. */
  get isShort(): boolean {
    return (this.#segments[0]?.length ?? 0) < SEGMENT_BYTES;
  }

  /** Copies these parts at once, and never splits them. Awaiting this keeps the caller to the pace of the disk. */
  async push(...parts: Uint8Array[]): Promise<void> {
    if (this.#hasEnded || parts.every(({ length }) => length === 0)) return;
    if ((this.#segments.at(-1)?.length ?? Infinity) >= SEGMENT_BYTES)
      this.#segments.push({ bytes: new ByteBuffer(), length: 0 });
    const segment = this.#segments.at(-1)!;
    this.space.memoryBytes -= segment.bytes.capacity;
    for (const part of parts) segment.bytes.append(part);
    this.space.memoryBytes += segment.bytes.capacity;
    segment.length = segment.bytes.length;
    this.#wake();
    if (segment.length < SEGMENT_BYTES) return;
    const mostInMemory = this.space.isMemoryFull ? 1 : this.segmentsInMemory;
    if (this.#segments.length > mostInMemory) await this.#moveToFile(segment);
  }

  /** The oldest bytes, as soon as there are any. Gives nothing once the spool has ended and is empty. */
  async shift(): Promise<ByteBuffer | undefined> {
    while (this.isEmpty && !this.#hasEnded) await new Promise<void>((resolve) => (this.#wake = resolve));
    const segment = this.#segments.shift();
    if (!segment) return undefined;
    if (segment.position !== undefined) return this.#readFromFile(segment);
    this.space.memoryBytes -= segment.bytes.capacity;
    return segment.bytes;
  }

  /** Nothing more will be pushed. */
  end(): void {
    this.#hasEnded = true;
    this.#wake();
  }

  /** Drops whatever is left. */
  async close(): Promise<void> {
    this.end();
    for (const { position, bytes } of this.#segments.splice(0))
      if (position === undefined) this.space.memoryBytes -= bytes.capacity;
    this.#rewindFile();
    await this.#inTurn(() => this.#file?.close());
  }

  async #moveToFile(segment: Segment): Promise<void> {
    const { bytes, length } = segment;
    const position = (segment.position = this.#fileBytes);
    this.#fileBytes += length;
    this.#segmentsInFile++;
    this.space.memoryBytes -= bytes.capacity;
    this.space.diskBytes += length;
    const write = async () => {
      await this.space.assertRoom(length);
      this.#file ??= await this.#createFile();
      const { bytesWritten } = await this.#file.write(bytes.lend(), 0, length, position);
      bytes.release();
      if (bytesWritten < length) throw new Error('its disk is full');
    };
    await this.#inTurn(write).catch((error) => Promise.reject(new SpoolFullError(messageOf(error))));
  }

  async #createFile(): Promise<FileHandle> {
    const path = join(this.space.dir, `spool-${randomUUID()}`);
    const file = await open(path, 'wx+', 0o600);
    await unlink(path);
    return file;
  }

  #readFromFile({ length, position }: Segment): Promise<ByteBuffer> {
    const wasLast = --this.#segmentsInFile === 0;
    if (wasLast) this.#rewindFile();
    return this.#inTurn(async () => {
      const bytes = new ByteBuffer();
      const read = await this.#file?.read(bytes.extend(length), 0, length, position);
      if (read?.bytesRead !== length) throw new SpoolFullError('a write to it failed');
      if (wasLast) await this.#file!.truncate();
      return bytes;
    });
  }

  #rewindFile(): void {
    this.space.diskBytes -= this.#fileBytes;
    this.#fileBytes = 0;
  }
}
