import { Socket, type SocketConstructorOpts } from 'node:net';
import { INBOX, SocketWriter } from '@slotwise/resp';
import { ignore, type SessionHost, type Transport } from '@slotwise/router';

/** Closing a socket with unread bytes resets it, which can destroy replies on their way. So the client gets time to go. */
const LINGER_MS = 1000;
/** How long a client that is being closed may go without reading. */
const LAST_REPLIES_MS = 10_000;

class SocketTransport implements Transport {
  readonly #writer: SocketWriter;

  constructor(private readonly socket: Socket) {
    this.#writer = new SocketWriter(socket);
  }

  write(bytes: string | Buffer): void {
    this.#writer.add(bytes);
    this.#writer.send();
  }

  backlog(): number {
    return this.socket.writable ? this.socket.writableLength : 0;
  }

  setPaused(isPaused: boolean): void {
    if (isPaused) this.socket.pause();
    else this.socket.resume();
  }

  end(): void {
    endSocket(this.socket);
  }

  destroy(): void {
    this.socket.destroy();
  }
}

export function endSocket(socket: Socket): void {
  const destroy = () => socket.destroy();
  socket.resume().setTimeout(LAST_REPLIES_MS, destroy);
  socket.end(() => setTimeout(destroy, LINGER_MS).unref());
}

/**
 * Gives a socket for the same connection whose `data` events reuse one buffer, where an accepted socket allocates one for
 * every read. Node offers that only as a socket is made, so the connection's handle, which it does not document, is
 * moved to a new one. Nothing may have been read yet.
 */
export function withSharedReadBuffer(accepted: Socket & { _handle?: unknown }): Socket {
  const handle = accepted._handle;
  if (!handle) return accepted;
  accepted._handle = null;
  accepted.destroy();
  const callback = (length: number) => (socket.emit('data', INBOX, length), true);
  const socket: Socket = new Socket({ handle, onread: { buffer: INBOX, callback } } as SocketConstructorOpts);
  return socket;
}

/** Joins a client's socket to a new session. */
export function serveSocket(host: SessionHost, socket: Socket): void {
  const session = host.open(new SocketTransport(socket), `${socket.remoteAddress}:${socket.remotePort}`);
  const endInput = () => session.endInput();
  socket
    .on('data', (chunk: Buffer, length: number = chunk.length) => session.receive(chunk, length))
    .on('drain', () => session.flush())
    .on('end', endInput)
    .on('close', endInput)
    .on('error', ignore);
}
