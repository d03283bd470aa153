import type { Socket } from 'node:net';
import { borrow, giveBack } from './buffer-pool.ts';

/** Node writes a string of up to this length without allocating memory for it. */
const SHORT_TEXT_BYTES = 16 << 10;
/** A Buffer of this length gets a system call of its own, which costs less than copying it. */
const LONG_BUFFER_BYTES = 128 << 10;
const MAX_WRITE_BYTES = 4 << 20;

/** Copies the pieces into one write, so the caller may change them afterwards. Text is taken as latin1. */
export function writeCopy(socket: Socket, pieces: (string | Buffer)[], length: number): void {
  if (!socket.writable) return;
  const first = pieces[0];
  if (pieces.length === 1 && typeof first === 'string' && length <= SHORT_TEXT_BYTES) {
    return void socket.write(first, 'latin1');
  }
  // A write that has to wait keeps its buffer, so it gets one of the exact size and not a pooled one.
  if (socket.writableLength > 0) return void socket.write(copyInto(Buffer.allocUnsafe(length), pieces));
  const buffer = borrow(length);
  socket.write(copyInto(buffer, pieces));
  if (socket.writableLength === 0) giveBack(buffer);
}

function copyInto(buffer: Buffer, pieces: (string | Buffer)[]): Buffer {
  let filled = 0;
  for (const piece of pieces) {
    filled += typeof piece === 'string' ? buffer.write(piece, filled, 'latin1') : piece.copy(buffer, filled);
  }
  return buffer.subarray(0, filled);
}

/** Gathers pieces into few writes. A Buffer that it is given must not change until the peer has read it. */
export class SocketWriter {
  /** How many bytes it has been given in all. */
  total = 0;
  #pieces: (string | Buffer)[] = [];
  #length = 0;

  constructor(private readonly socket: Socket) {}

  /** Adds to what `send` writes. Text is taken as latin1. */
  add(piece: string | Buffer): void {
    this.total += piece.length;
    const isLong = typeof piece !== 'string' && piece.length >= LONG_BUFFER_BYTES;
    if (isLong || this.#length + piece.length > MAX_WRITE_BYTES) this.send();
    if (!isLong) {
      this.#pieces.push(piece);
      this.#length += piece.length;
    } else if (this.socket.writable) this.socket.write(piece);
  }

  send(): void {
    if (this.#length > 0) writeCopy(this.socket, this.#pieces, this.#length);
    this.#pieces = [];
    this.#length = 0;
  }
}
