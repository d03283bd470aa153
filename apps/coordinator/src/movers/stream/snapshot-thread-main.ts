// The entry of the worker thread that walks snapshots. See snapshot-thread.ts.
import { parentPort } from 'node:worker_threads';
import type { BatchLimits } from './batches.ts';
import { type Findings, SnapshotFilter, type SnapshotRoute } from './snapshot-filter.ts';

export interface Question {
  source: string;
  /** Comes with the first bytes of a snapshot. */
  route: SnapshotRoute | undefined;
  /** Its memory comes back with the findings' batches in it, if they fit. */
  bytes: Uint8Array<ArrayBuffer>;
  isLast: boolean;
  limits: BatchLimits;
}

/** An error loses its class between threads, so it travels as data. */
export type Answer = { findings: Findings } | { failure: { name: string; message: string } };

const filters = new Map<string, SnapshotFilter>();

parentPort!.on('message', ({ source, route, bytes, isLast, limits }: Question) => {
  try {
    if (route) filters.set(source, new SnapshotFilter(route));
    const findings = filters
      .get(source)!
      .read(Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), isLast, limits);
    if (isLast) filters.delete(source);
    const { batches, sourceBatches } = findings;
    const length = batches.length + sourceBatches.length;
    const memory = length <= bytes.buffer.byteLength ? bytes.buffer : new ArrayBuffer(length);
    (findings.batches = new Uint8Array(memory, 0, batches.length)).set(batches);
    (findings.sourceBatches = new Uint8Array(memory, batches.length, sourceBatches.length)).set(sourceBatches);
    parentPort!.postMessage({ findings } satisfies Answer, [memory]);
  } catch (error) {
    const { name, message } = error as Error;
    parentPort!.postMessage({ failure: { name, message } } satisfies Answer);
  }
});
