import { Worker } from 'node:worker_threads';
import { borrow, emptyBufferPool, giveBack } from '@slotwise/resp';
import { CorruptDataError, ModuleValueError, UnknownFormatError, UnsupportedValueError } from '../rdb/errors.ts';
import type { Findings } from './snapshot-filter.ts';
import type { Answer, Question } from './snapshot-thread-main.ts';

/** How much of a snapshot goes to the thread at once. */
const PART_BYTES = 1024 * 1024;
/** The commands come back in the same memory, and for small keys they take more room than the snapshot did. */
const PART_ROOM_BYTES = 4 * PART_BYTES;
/** Starting a thread and compiling its code takes a quarter of a second, so one is kept for the next attempt. */
const KEEP_SPARE_MS = 60_000;
const ERRORS = [CorruptDataError, ModuleValueError, UnknownFormatError, UnsupportedValueError];

/**
 * Walks snapshots on a thread of its own, so that the API and the map feed go on meanwhile. The thread
 * only turns bytes into bytes, and answers in the order asked.
 */
export class SnapshotThread {
  #worker: Worker | undefined;
  readonly #waiting: ((answer: Answer) => void)[] = [];
  #failure: Answer | undefined;
  #unfinishedSnapshots = 0;
  #idleTimer: NodeJS.Timeout | undefined;
  static #spare: SnapshotThread | undefined;

  /** Gives a thread that nobody else uses until it is released. */
  static acquire(): SnapshotThread {
    const spare = SnapshotThread.#spare;
    SnapshotThread.#spare = undefined;
    if (!spare) return new SnapshotThread();
    clearTimeout(spare.#idleTimer);
    if (spare.#failure) return new SnapshotThread();
    spare.#worker!.ref();
    return spare;
  }

  /** Starts the thread ahead of its first use. */
  start(): Worker {
    if (this.#worker) return this.#worker;
    this.#worker = new Worker(new URL('snapshot-thread.js', import.meta.url));
    this.#worker.on('message', (answer: Answer) => this.#waiting.shift()!(answer));
    this.#worker.on('error', ({ name, message }) => (this.#failure = { failure: { name, message } }));
    this.#worker.on('exit', () => {
      this.#failure ??= { failure: { name: 'Error', message: 'The thread that walks snapshots has ended.' } };
      for (const answer of this.#waiting.splice(0)) answer(this.#failure);
    });
    return this.#worker;
  }

  /** Memory to fill for the next question. */
  emptyPart(): Buffer<ArrayBuffer> {
    return borrow(PART_ROOM_BYTES).subarray(0, PART_BYTES) as Buffer<ArrayBuffer>;
  }

  /** Takes back the memory of batches that are no longer needed. */
  reuse({ batches: { buffer } }: Findings): void {
    if (buffer.byteLength === PART_ROOM_BYTES) giveBack(Buffer.from(buffer));
  }

  /** The bytes of the question pass to the thread, and can no longer be used here. */
  async walk(question: Question): Promise<Findings> {
    if (question.route) this.#unfinishedSnapshots++;
    const answer =
      this.#failure ??
      (await new Promise<Answer>((resolve) => {
        this.#waiting.push(resolve);
        this.start().postMessage(question, [question.bytes.buffer]);
      }));
    if ('findings' in answer) {
      if (question.isLast) this.#unfinishedSnapshots--;
      return answer.findings;
    }
    const { name, message } = answer.failure;
    throw new (ERRORS.find((type) => new type().name === name) ?? Error)(message);
  }

  /** A thread that still holds part of a snapshot is not kept. */
  async release(): Promise<void> {
    const worker = this.#worker;
    if (!worker || this.#unfinishedSnapshots > 0 || SnapshotThread.#spare) return void (await worker?.terminate());
    SnapshotThread.#spare = this;
    worker.unref();
    const end = () => {
      SnapshotThread.#spare = undefined;
      void worker.terminate();
      emptyBufferPool();
    };
    this.#idleTimer = setTimeout(end, KEEP_SPARE_MS).unref();
  }
}
