import type { Socket } from 'node:net';
import { writeCopy } from '@slotwise/resp';
import { ignore, type SessionHost, type Transport } from '@slotwise/router';
import { freeChunk } from './free-chunk.ts';

/** How long a client gets to close its own end. Closing with unread bytes resets a socket, which can lose replies. */
const LINGER_MS = 1000;
/** How long a client that is being closed may go without reading. */
const LAST_REPLIES_MS = 10_000;

class SocketTransport implements Transport {
  constructor(private readonly socket: Socket) {}

  write(bytes: string | Buffer): void {
    writeCopy(this.socket, [bytes], bytes.length);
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

/** Joins a client's socket to a new session. */
export function serveSocket(host: SessionHost, socket: Socket): void {
  const session = host.open(new SocketTransport(socket), `${socket.remoteAddress}:${socket.remotePort}`);
  const endInput = () => session.endInput();
  socket
    .on('data', (chunk) => {
      session.receive(chunk);
      freeChunk(chunk);
    })
    .on('drain', () => session.flush())
    .on('end', endInput)
    .on('close', endInput)
    .on('error', ignore);
}
