import { writeSync } from 'node:fs';
import type { Socket } from 'node:net';
import { TLSSocket } from 'node:tls';

/** The pieces of one write are gathered here. It is empty between two calls of `send`, so all sockets share it. */
const OUTBOX = Buffer.allocUnsafeSlow(4 << 20);
/** Bytes of this length get a system call of their own, which costs less than copying them. */
const LONG_BYTES = 128 << 10;

/** Node documents neither of these. Where they are missing, as on Windows, every write goes through the stream. */
type SocketWithHandle = Socket & { _handle?: { fd?: number } | null };

/**
 * Writes to a socket, and keeps no view of the bytes that it is given. While nothing waits in the socket's stream, it
 * writes straight to the file descriptor, which saves the stream's request object and callbacks on every write.
 */
export class SocketWriter {
  #descriptor: number | undefined;
  #filled = 0;

  constructor(private readonly socket: SocketWithHandle) {}

  /** Adds to what `send` writes, which must follow before any other writer is used. Text is taken as latin1. */
  add(piece: string | Buffer): void {
    if (typeof piece !== 'string' && piece.length >= LONG_BYTES) {
      this.send();
      return this.#write(piece, piece.length);
    }
    if (this.#filled + piece.length > OUTBOX.length) this.send();
    if (typeof piece !== 'string') this.#filled += piece.copy(OUTBOX, this.#filled);
    else if (piece.length <= OUTBOX.length) this.#filled += OUTBOX.write(piece, this.#filled, 'latin1');
    else if (this.socket.writable) this.socket.write(piece, 'latin1');
  }

  send(): void {
    const length = this.#filled;
    this.#filled = 0;
    if (length > 0) this.#write(OUTBOX, length);
  }

  #write(bytes: Buffer, length: number): void {
    const { socket } = this;
    if (!socket.writable) return;
    const written = socket.writableLength > 0 || socket.connecting ? 0 : this.#writeDirectly(bytes, length);
    if (written < length) socket.write(Buffer.from(bytes.subarray(written, length)));
  }

  #writeDirectly(bytes: Buffer, length: number): number {
    const descriptor = (this.#descriptor ??= this.socket instanceof TLSSocket ? -1 : (this.socket._handle?.fd ?? -1));
    try {
      return descriptor < 0 ? 0 : writeSync(descriptor, bytes, 0, length);
    } catch {
      // The stream waits if the socket is full, and reports any other error.
      return 0;
    }
  }
}
