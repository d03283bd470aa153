// A client's write waits for its node's replica, which first has to receive whatever a mover wrote before it. So a mover may
// have only so many bytes on a node that no replica has confirmed: as many as the replica takes in a few milliseconds.
import { REPLICATION_CHANNEL } from '@slotwise/protocol';
import type { Cluster } from '../model/records.ts';
import type { Connection } from '../redis/connection.ts';
import { inOneWrite } from '../redis/one-write.ts';
import type { AttemptWorkers } from './attempt-workers.ts';

/** What may queue up for the replica, besides that which keeps a long link full. The bytes bound a rate that suddenly drops. */
const QUEUE = { ms: 10, bytes: 384 * 1024 };
/** A batch is half a window, so that one travels while the next is stored, but is never smaller than this. */
const LEAST_BATCH_BYTES = 16 * 1024;
/** The WAIT is repeated this often, to notice that the replica has been given up. It outlasts the way to a distant one and back. */
const WAIT_MS = 500;
/** A single round trip may meet a pause at either end, which would make the window too large for the whole move. */
const PROBES = 8;

export const writesWaitOn = ({ nodes }: Cluster, node: string): boolean =>
  nodes.some(({ id, waitsForReplica }) => waitsForReplica && id === node);

/** Call it once the node has answered the batch, with the batch's true size if that was only estimated. */
export type OnStored = (bytes?: number) => void;

interface Batch {
  bytes: number;
  admittedAt: number;
  /** How many bytes had been confirmed in all when it was admitted. */
  confirmedBefore: number;
}

/** Admits batches to one node, in turn, as fast as its quickest replica confirms them. One batch is always allowed. */
export class ReplicaWindow {
  #size = 0;
  #unconfirmed = 0;
  #confirmed = 0;
  /** The shortest time that a confirmation has taken. */
  #roundTripMs = Infinity;
  readonly #waiting: { bytes: number; admit(): void }[] = [];
  readonly #stored: Batch[] = [];
  #isConfirming = false;
  #connection: Promise<Connection> | undefined;

  constructor(
    private readonly workers: AttemptWorkers,
    private readonly node: string,
  ) {
    workers.signal.addEventListener('abort', () => this.#waiting.splice(0).forEach((each) => each.admit()));
  }

  get batchBytes(): number {
    return Math.max(LEAST_BATCH_BYTES, Math.ceil(this.#size / 2));
  }

  /** Resolves when a batch of this size may go, or at once when `hurry` fires. */
  async admit(bytes: number, hurry?: AbortSignal): Promise<OnStored> {
    const { signal, job } = this.workers;
    signal.throwIfAborted();
    if (hurry?.aborted || (this.#waiting.length === 0 && this.#hasRoomFor(bytes))) this.#unconfirmed += bytes;
    else await job.progress.waiting(`the replica of node ${this.node}`, this.#waitForRoom(bytes, hurry));
    signal.throwIfAborted();
    const batch = { admittedAt: performance.now(), confirmedBefore: this.#confirmed };
    return (trueBytes = bytes) => {
      this.#unconfirmed += trueBytes - bytes;
      this.#stored.push({ ...batch, bytes: trueBytes });
      if (!this.#isConfirming) this.#confirmAll().catch((error) => this.workers.fail(error));
    };
  }

  #hasRoomFor(bytes: number): boolean {
    return this.#unconfirmed === 0 || this.#unconfirmed + bytes <= this.#size;
  }

  #waitForRoom(bytes: number, hurry?: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const admit = () => {
        hurry?.removeEventListener('abort', jumpQueue);
        this.#unconfirmed += bytes;
        resolve();
      };
      const turn = { bytes, admit };
      const jumpQueue = () => (this.#waiting.splice(this.#waiting.indexOf(turn), 1), admit());
      hurry?.addEventListener('abort', jumpQueue);
      this.#waiting.push(turn);
    });
  }

  async #confirmAll(): Promise<void> {
    this.#isConfirming = true;
    while (this.#stored.length > 0) {
      const batches = this.#stored.splice(0);
      const isConfirmed = await this.awaitReplica();
      const bytes = batches.reduce((sum, batch) => sum + batch.bytes, 0);
      this.#unconfirmed -= bytes;
      this.#confirmed += bytes;
      // The first confirmation also covers a batch, so further ones measure the link alone.
      for (let left = this.#confirmed === bytes ? PROBES : 0; left > 0; left--) await this.awaitReplica();
      const { admittedAt, confirmedBefore } = batches.at(-1)!;
      const bytesPerMs = isConfirmed ? (this.#confirmed - confirmedBefore) / (performance.now() - admittedAt) : 0;
      // A batch may have to sit out the confirmation that is under way, and so needs two round trips.
      this.#size = bytesPerMs && bytesPerMs * 2 * this.#roundTripMs + Math.min(bytesPerMs * QUEUE.ms, QUEUE.bytes);
      while (this.#waiting[0] && this.#hasRoomFor(this.#waiting[0].bytes)) this.#waiting.shift()!.admit();
    }
    this.#isConfirming = false;
  }

  /** Waits as a client's write would now. Gives false if the node's writes stop waiting first. */
  async awaitReplica(): Promise<boolean> {
    const connection = await (this.#connection ??= this.workers.workerOf(this.node).then((worker) => worker.connect()));
    const startedAt = performance.now();
    while (writesWaitOn(this.workers.job.cluster, this.node)) {
      // WAIT covers only what its own connection wrote, and PUBLISH is replicated like a write.
      const [, replicas] = await inOneWrite(connection, () => [
        connection.call('PUBLISH', REPLICATION_CHANNEL, ''),
        connection.call('WAIT', 1, WAIT_MS),
      ]);
      if (replicas === '0') continue;
      this.#roundTripMs = Math.min(this.#roundTripMs, performance.now() - startedAt);
      return true;
    }
    return false;
  }
}
