import { Socket, type SocketConstructorOpts } from 'node:net';
import { TLSSocket } from 'node:tls';
import { INBOX } from '@slotwise/resp';

type Receive = (bytes: Buffer, length: number) => void;

/**
 * Gives the bytes of an accepted socket to `receive`, and returns the socket to use from now on. A plain one must not
 * have begun to read.
 *
 * A `data` event costs a new buffer for each read, which is a sixth of the work for a client that does not pipeline.
 * The `onread` option avoids that, but `net.Server` does not pass it on. So a plain socket's handle moves to a new
 * socket that has the option. This is the proxy's only use of Node's internals, and every one of its tests relies on it.
 */
export function readSocket(accepted: Socket, receive: Receive): Socket {
  if (accepted instanceof TLSSocket) return accepted.on('data', (chunk: Buffer) => receive(chunk, chunk.length));
  const internals = accepted as unknown as { _handle: unknown };
  const onread = { buffer: INBOX, callback: (length: number) => (receive(INBOX, length), true) };
  const socket = new Socket({ handle: internals._handle, allowHalfOpen: true, onread } as SocketConstructorOpts);
  internals._handle = null;
  // The server counts a connection until the socket that it made is destroyed.
  return socket.once('close', () => accepted.destroy());
}
