import { connect, isIP, type Socket } from 'node:net';
import { connect as connectTls } from 'node:tls';
import { SlotwiseError } from '@slotwise/protocol';
import { encodeValue, FrameScanner } from '@slotwise/resp';
import { publicAddress } from '../model/address.ts';
import { type Argument, type Connection, SILENCE_TIMEOUT_MS } from './connection.ts';

/** A node with a `timeout` hangs up on idle clients. */
const HEARTBEAT_MS = 1000;
const ERROR = '-'.charCodeAt(0);

interface Batch {
  repliesLeft: number;
  chunks: Buffer[];
  resolve(replies: Buffer): void;
  reject(error: unknown): void;
}

/** A command in RESP, as a string with one character for each byte. */
export const encodeCommand = (...words: Argument[]): string =>
  encodeValue(
    words.map((word) => (typeof word === 'number' ? String(word) : word)),
    2,
  );

/** Cuts whole replies that stand one after another. */
export function splitReplies(bytes: Buffer): Buffer[] {
  const scanner = new FrameScanner();
  const replies: Buffer[] = [];
  for (let at = 0; at < bytes.length;) replies.push(bytes.subarray(at, (at = scanner.scan(bytes, at, bytes.length))));
  return replies;
}

/** The text of a reply that is an error. */
export const errorIn = (reply: Buffer): string | undefined =>
  reply[0] === ERROR ? reply.toString('utf8', 1, reply.length - 2) : undefined;

/**
 * A connection for commands that are encoded already. It counts replies and decodes none, which costs a fraction of what
 * a client library spends on each command. Like a `Connection`, it never reconnects.
 */
export class Pipeline {
  readonly #socket: Socket;
  readonly #batches: Batch[] = [];
  readonly #scanner = new FrameScanner();
  readonly #heartbeat: NodeJS.Timeout;
  #heardAt = 0;
  #failure = 'the connection closed';

  private constructor(
    private readonly sibling: Connection,
    signal: AbortSignal,
  ) {
    const { host, port, tls, trust } = sibling.address;
    const servername = isIP(host) ? undefined : host;
    const socket = tls ? connectTls({ host, port, secureContext: trust, servername }) : connect({ host, port });
    const close = () => socket.destroy();
    signal.addEventListener('abort', close);
    this.#socket = socket.setNoDelay().on('data', this.#onData);
    socket.on('error', (error: Error) => (this.#failure = error.message));
    socket.on('close', () => {
      signal.removeEventListener('abort', close);
      clearInterval(this.#heartbeat);
      for (const batch of this.#batches.splice(0)) batch.reject(this.#unreachable());
    });
    this.#heartbeat = setInterval(() => {
      // A broken connection fails whatever uses it next.
      if (this.#batches.length === 0) this.call('PING').catch(() => {});
      else if (performance.now() - this.#heardAt > SILENCE_TIMEOUT_MS)
        socket.destroy(new Error('it stopped answering'));
    }, HEARTBEAT_MS);
  }

  /** Connects to the same server as `sibling`, and as the same user, until `signal` fires. */
  static async open(sibling: Connection, signal: AbortSignal): Promise<Pipeline> {
    signal.throwIfAborted();
    const pipeline = new Pipeline(sibling, signal);
    const refusal = await pipeline.call('AUTH', sibling.address.username!, sibling.address.password!);
    if (refusal === undefined) {
      // ACL LOAD can bring back the user of a term that has ended. Its deletion would have closed the sibling.
      await sibling.call('PING').catch((error: Error) => (pipeline.close(), Promise.reject(error)));
      return pipeline;
    }
    pipeline.close();
    throw new SlotwiseError('node-auth-failed', `Node ${sibling.node} refused our user: ${refusal}`);
  }

  get node(): string {
    return this.sibling.node;
  }

  /** Sends commands, and gives their replies as they came. */
  send(commands: Buffer | string, replies: number): Promise<Buffer> {
    if (this.#socket.destroyed) return Promise.reject(this.#unreachable());
    if (this.#batches.length === 0) this.#heardAt = performance.now();
    this.#socket.write(commands, 'latin1');
    return new Promise((resolve, reject) => this.#batches.push({ repliesLeft: replies, chunks: [], resolve, reject }));
  }

  /** Runs one command, and gives its error if it has one. */
  async call(...words: Argument[]): Promise<string | undefined> {
    return errorIn(await this.send(encodeCommand(...words), 1));
  }

  /** Gives up the socket for another protocol. It still closes when the signal fires. */
  async takeSocket(): Promise<Socket> {
    clearInterval(this.#heartbeat);
    await this.call('PING');
    return this.#socket.off('data', this.#onData).pause();
  }

  close(): void {
    this.#socket.destroy();
  }

  readonly #onData = (chunk: Buffer): void => {
    this.#heardAt = performance.now();
    try {
      for (let at = 0; at < chunk.length;) {
        const [batch, start] = [this.#batches[0], at];
        if (!batch) throw new Error('it answered what was not asked');
        while (batch.repliesLeft > 0 && at < chunk.length) {
          const end = this.#scanner.scan(chunk, at, chunk.length);
          if (end >= 0) batch.repliesLeft--;
          at = end < 0 ? chunk.length : end;
        }
        batch.chunks.push(chunk.subarray(start, at));
        if (batch.repliesLeft === 0) this.#batches.shift()!.resolve(Buffer.concat(batch.chunks));
      }
    } catch (error) {
      this.#socket.destroy(error as Error);
    }
  };

  #unreachable(): SlotwiseError {
    const node = `Node ${this.node} (${publicAddress(this.sibling.address)})`;
    return new SlotwiseError('node-unreachable', `${node} cannot be reached: ${this.#failure}.`);
  }
}
