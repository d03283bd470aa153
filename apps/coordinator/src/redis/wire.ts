import { once } from 'node:events';
import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { ByteBuffer, FrameScanner, INBOX, ProtocolError } from '@slotwise/resp';
import type { Address } from '../model/address.ts';

const CONNECT_TIMEOUT_MS = 5000;
const KEEP_ALIVE_MS = 30_000;
export const SILENCE_TIMEOUT_MS = 10_000;

interface Request {
  repliesLeft: number;
  received: ByteBuffer;
  /** Gets nothing if the socket closes first. */
  settle(replies: Buffer | undefined): void;
}

/** One socket to one server. It sends commands that are encoded already, and counts replies without decoding them. */
export class Wire {
  readonly socket: Socket;
  hasClosed = false;
  /** Why the socket closed. */
  failure = 'the connection closed';
  /** Gets the bytes that answer no request. They are overwritten as soon as it returns. */
  onUnasked: ((bytes: Buffer) => void) | undefined;
  readonly #requests: Request[] = [];
  readonly #scanner = new FrameScanner();
  #silence: NodeJS.Timeout | undefined;

  constructor({ host, port, tls, trust }: Address) {
    const options = { host, port, onread: { buffer: INBOX, callback: (length: number) => this.#receive(length) } };
    const servername = isIP(host) ? undefined : host;
    this.socket = tls ? connectTls({ ...options, secureContext: trust, servername }) : connect(options);
    this.socket.setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
    this.socket.on('error', (error: NodeJS.ErrnoException) => (this.failure = error.message || String(error.code)));
    this.socket.on('close', () => {
      this.hasClosed = true;
      clearTimeout(this.#silence);
      for (const request of this.#requests.splice(0)) request.settle(undefined);
    });
  }

  /** Whether the socket has connected. */
  async connected(): Promise<boolean> {
    const timeout = setTimeout(() => this.socket.destroy(new Error('connect ETIMEDOUT')), CONNECT_TIMEOUT_MS);
    const ready = once(this.socket, 'encrypted' in this.socket ? 'secureConnect' : 'connect');
    return ready.then(Boolean, () => false).finally(() => clearTimeout(timeout));
  }

  /** Gives the replies as they came, or nothing if the socket closes first. */
  send(commands: Buffer, replies: number, into = new ByteBuffer()): Promise<Buffer | undefined> {
    if (this.socket.destroyed) return Promise.resolve(undefined);
    this.#silence ??= setTimeout(() => this.#endIfSilent(), SILENCE_TIMEOUT_MS);
    this.socket.write(commands);
    return new Promise((settle) => this.#requests.push({ repliesLeft: replies, received: into, settle }));
  }

  /** After this process has been paused, its timers fire before it reads the answers that came meanwhile. */
  #endIfSilent(): void {
    const { socket } = this;
    const { bytesRead } = socket;
    setImmediate(() => socket.bytesRead === bytesRead && socket.destroy(new Error('it stopped answering')));
  }

  #receive(length: number): boolean {
    this.#silence?.refresh();
    try {
      let at = 0;
      while (at < length && this.#requests.length > 0) at = this.#readReplies(at, length);
      if (at === length) return true;
      const rest = INBOX.subarray(at, length);
      if (!this.onUnasked) throw new Error(/^-(.*)/.exec(rest.toString())?.[1] ?? 'it answered what was not asked');
      this.onUnasked(rest);
    } catch (error) {
      const isOtherProtocol = error instanceof ProtocolError;
      this.socket.destroy(
        isOtherProtocol ? new Error('what answers there is not a Redis server. Check the port') : (error as Error),
      );
    }
    return true;
  }

  /** Reads on in the replies to the oldest request, and gives how far it came. */
  #readReplies(start: number, length: number): number {
    const request = this.#requests[0]!;
    let at = start;
    while (request.repliesLeft > 0 && at < length) {
      const end = this.#scanner.scan(INBOX, at, length);
      if (end >= 0) request.repliesLeft--;
      at = end < 0 ? length : end;
    }
    request.received.append(INBOX.subarray(start, at));
    if (request.repliesLeft > 0) return at;
    this.#requests.shift()!.settle(request.received.lend());
    if (this.#requests.length === 0) this.#silence = void clearTimeout(this.#silence);
    return at;
  }
}
