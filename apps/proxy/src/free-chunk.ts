import { MessageChannel } from 'node:worker_threads';

/** Freeing a shorter chunk costs more than it saves. */
const MIN_FREED_BYTES = 12 << 10;

const { port1: closedPort } = new MessageChannel();
closedPort.close();

/**
 * Frees the memory of a chunk that a socket has read, and leaves the chunk empty. Node allocates a buffer for each read
 * of an accepted socket, and large requests would otherwise cause one full garbage collection after another. Node 20
 * lacks `ArrayBuffer.transfer`, but a buffer that is transferred to a closed port is freed too.
 *
 * Under redis-benchmark it saves a quarter of the proxy's processor time for a SET of 16 KB (33 µs, not 45), and three
 * fifths for one of 1 MB (0.6 ms, not 1.5).
 */
export function freeChunk({ buffer, length }: Buffer): void {
  if (length >= MIN_FREED_BYTES && length === buffer.byteLength) closedPort.postMessage(null, [buffer as ArrayBuffer]);
}
