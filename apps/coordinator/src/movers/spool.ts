import { randomUUID } from 'node:crypto';
import { type FileHandle, open, statfs, unlink } from 'node:fs/promises';
import { join } from 'node:path';
import { messageOf } from '@slotwise/protocol';
import { ByteBuffer } from '@slotwise/resp';
import pLimit from 'p-limit';
import { megabytes } from '../model/figures.ts';

/** Buffers come in powers of two, so this leaves room for the push that fills a segment. */
const SEGMENT_BYTES = 224 * 1024;
/** The spools of one attempt hold this much in memory between them, and the rest on disk. */
const MEMORY_BYTES = 32 * 1024 * 1024;
/** The database shares the disk, so a spool never takes the last of it. */
const FREE_DISK_BYTES = 1024 * 1024 * 1024;
/** A file gives its room back once all of it has been read, so it holds only this share of what the spools may hold. */
const FILE_SHARE = 1 / 256;

export class SpoolFullError extends Error {}

/** The memory and the disk that the spools of one attempt share. */
export class SpoolSpace {
  memoryBytes = 0;
  diskBytes = 0;
  /** Each of these closes a spool that the attempt can do without. */
  readonly expendable = new Set<() => void>();

  constructor(
    readonly dir: string,
    readonly mostBytes: number,
  ) {}

  get isMemoryFull(): boolean {
    return this.memoryBytes > Math.min(MEMORY_BYTES, this.mostBytes);
  }

  /** Throws unless the disk has room for all that is counted in `diskBytes`, of which `bytes` are yet to be written. */
  async assertRoom(bytes: number): Promise<void> {
    const { bavail, bsize } = await statfs(this.dir);
    const isOverLimit = () => this.memoryBytes + this.diskBytes > this.mostBytes;
    const counted = this.diskBytes;
    const isDiskShort = () => bavail * bsize + counted - this.diskBytes - bytes < FREE_DISK_BYTES;
    for (const drop of this.expendable) if (isOverLimit() || isDiskShort()) drop();
    if (isOverLimit()) throw new Error(`it may hold ${megabytes(this.mostBytes)}`);
    if (isDiskShort()) {
      throw new Error(`it leaves ${megabytes(FREE_DISK_BYTES)} of the data folder's disk free`);
    }
  }
}

interface SpoolFile {
  handle?: FileHandle;
  length: number;
  unreadSegments: number;
}

interface Segment {
  bytes: ByteBuffer;
  length: number;
  /** Where it is on disk, once its bytes are on their way there. */
  place?: { file: SpoolFile; position: number };
}

/**
 * A queue of bytes that takes what a source sends at once, however slowly it is used. So a pause or a rate limit neither
 * keeps the source's fork alive nor fills its buffer. Its files have no names, and so are gone after a crash too.
 */
export class Spool {
  readonly #segments: Segment[] = [];
  readonly #inTurn = pLimit(1);
  /** The file that is being filled. */
  #file: SpoolFile | undefined;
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
    if (segment.place) return this.#readFromFile(segment.place, segment.length);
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
    const closings = this.#segments.splice(0).map(async ({ place, bytes }) => {
      if (place) await this.#leave(place.file);
      else this.space.memoryBytes -= bytes.capacity;
    });
    await Promise.all(closings);
  }

  async #moveToFile(segment: Segment): Promise<void> {
    const { bytes, length } = segment;
    const file = (this.#file ??= { length: 0, unreadSegments: 0 });
    const { position } = (segment.place = { file, position: file.length });
    file.length += length;
    file.unreadSegments++;
    if (file.length >= FILE_SHARE * this.space.mostBytes) this.#file = undefined;
    this.space.memoryBytes -= bytes.capacity;
    this.space.diskBytes += length;
    const write = async () => {
      await this.space.assertRoom(length);
      file.handle ??= await this.#createFile();
      const { bytesWritten } = await file.handle.write(bytes.lend(), 0, length, position);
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

  async #readFromFile({ file, position }: Required<Segment>['place'], length: number): Promise<ByteBuffer> {
    const bytes = new ByteBuffer();
    const reading = this.#inTurn(() => file.handle?.read(bytes.extend(length), 0, length, position));
    const [read] = await Promise.all([reading, this.#leave(file)]);
    if (read?.bytesRead !== length) throw new SpoolFullError('a write to it failed');
    return bytes;
  }

  /** Closes a file after its last segment. */
  async #leave(file: SpoolFile): Promise<void> {
    if (--file.unreadSegments > 0) return;
    if (this.#file === file) this.#file = undefined;
    this.space.diskBytes -= file.length;
    await this.#inTurn(() => file.handle?.close());
  }
}
