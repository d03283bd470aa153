import { ByteBuffer, encodeCommand } from '@slotwise/resp';
import { type Connection, ignoreRefusal, type Info, ReplyError } from './connection.ts';
import type { Worker } from './worker.ts';

/**
 * What the fork must find: it sends the snapshot down the socket, so no file is left that the server could restart from;
 * it begins at once; and it spends no time on compression.
 */
const FORK_SETTINGS = { 'repl-diskless-sync': 'yes', 'repl-diskless-sync-delay': '0', rdbcompression: 'no' };
/** Sentinel keeps an entry for every replica that it has seen, but cannot make one for this port. */
const NO_PORT = -1;
const SNAPSHOT_SILENCE_MS = 60_000;
const ACKNOWLEDGE_EVERY_MS = 5;
/** The source's own buffers hold what comes beyond this. */
const MOST_UNREAD_BYTES = 512 * 1024;
const QUIETLY = encodeCommand('CLIENT', 'REPLY', 'SKIP');

/** The source would not or could not send a snapshot. */
export class SnapshotRefusedError extends Error {}

/** The source closed the link, or something between the two did. */
export class LinkBrokenError extends Error {}

const isForking = (info: Info): boolean =>
  [info.rdb_bgsave_in_progress, info.aof_rewrite_in_progress, info.module_fork_in_progress].includes('1');

/**
 * Reads a source as a replica does: first a snapshot, then every write since. It acknowledges no offset, so it never
 * counts for a client's WAIT.
 */
export class ReplicationLink {
  /** One fills while the reader works on the other. */
  #buffers = [new ByteBuffer(), new ByteBuffer()] as const;
  /** Bytes that were read along with the part before them. */
  #unread: Buffer = Buffer.alloc(0);
  #header = '';
  #wake = () => {};

  private constructor(private readonly connection: Connection) {
    const { wire } = connection;
    wire.onUnasked = (bytes) => {
      const [filling] = this.#buffers;
      filling.append(bytes);
      if (filling.length >= MOST_UNREAD_BYTES) wire.socket.pause();
      this.#wake();
    };
    connection.onClose(() => this.#wake());
    wire.socket.setTimeout(SNAPSHOT_SILENCE_MS, () => wire.socket.destroy(new Error('it fell silent')));
  }

  /**
   * Resolves once the source has forked. The link ends with the worker. `waitForOtherFork` is called for as long as the
   * source is saving or rewriting its log.
   */
  static async open(worker: Worker, waitForOtherFork: () => Promise<void>): Promise<ReplicationLink> {
    const source = worker.connection;
    const connection = await worker.connect();
    const refused = (command: string) => (error: unknown) => {
      throw error instanceof ReplyError ? new SnapshotRefusedError(`it refused ${command}: ${error.reply}`) : error;
    };
    await connection.call('REPLCONF', 'listening-port', NO_PORT, 'capa', 'eof').catch(refused('REPLCONF'));
    // Valkey sends its own format only to a replica that is as new as itself. Redis does not know this option.
    const { valkey_version: version } = await source.info('server');
    if (version) await connection.call('REPLCONF', 'version', version).catch(ignoreRefusal);
    // A request that has to wait for another fork would be served later, under the source's own settings.
    while (isForking(await source.info('persistence'))) await waitForOtherFork();
    const own = await source
      .call<string[]>('CONFIG', 'GET', ...Object.keys(FORK_SETTINGS))
      .catch(refused('CONFIG GET'));

    // SYNC is refused while a reply is pending. From here on no heartbeat is sent, and this waits for the last one.
    const link = new ReplicationLink(connection);
    await connection.call('PING');
    // The server runs all of one write before it serves anyone else. So nobody sees the changed settings, and they are
    // back even if the coordinator dies now. Their replies are skipped.
    const configure = (settings: string[]) => [QUIETLY, encodeCommand('CONFIG', 'SET', ...settings)];
    connection.wire.socket.write(
      Buffer.concat([...configure(Object.entries(FORK_SETTINGS).flat()), encodeCommand('SYNC'), ...configure(own)]),
    );
    try {
      await link.#readHeader();
    } catch (error) {
      // A server whose fork fails closes the link without reading the rest.
      if (source.isOpen) await source.call('CONFIG', 'SET', ...own);
      throw error;
    }
    return link;
  }

  async #readHeader(): Promise<void> {
    // Until the snapshot begins, the source sends empty lines to show that it is alive.
    let text = '';
    while (!text.includes('\r\n')) text = (text + (await this.#receive()).toString('latin1')).replace(/^\n+/, '');
    this.#header = text.slice(0, text.indexOf('\r\n'));
    this.#unread = Buffer.from(text.slice(this.#header.length + 2), 'latin1');
    if (!this.#header.startsWith('$')) throw new SnapshotRefusedError(`it answered SYNC with ${this.#header.slice(1)}`);
  }

  /** The snapshot's bytes, perhaps followed by the mark that ends them. Each chunk is overwritten after the next is asked for. */
  async *snapshot(): AsyncGenerator<Buffer> {
    // A source that is writing a file for another replica just then sends that file, with its length in place of a mark.
    const mark = this.#header.startsWith('$EOF:') ? Buffer.from(this.#header.slice(5), 'latin1') : undefined;
    let left = mark ? Infinity : Number(this.#header.slice(1));
    let tail: Buffer = Buffer.alloc(0);
    while (left > 0) {
      const chunk = await this.#read();
      this.#unread = chunk.subarray(left);
      // Nothing follows the mark until it is acknowledged.
      if (mark) tail = Buffer.concat([tail, chunk.subarray(-mark.length)]).subarray(-mark.length);
      yield chunk.subarray(0, left);
      left = mark?.equals(tail) ? 0 : left - chunk.length;
    }
    this.connection.wire.socket.setTimeout(0);
  }

  /**
   * The source's writes since the snapshot, as RESP. Something must be written on the source for them to begin. Each chunk
   * is overwritten after the next is asked for.
   */
  async *commands(): AsyncGenerator<Buffer> {
    // The source ignores an acknowledgement that comes before it has noticed the end of its fork.
    const acknowledge = () => this.connection.wire.socket.write(encodeCommand('REPLCONF', 'ACK', 0));
    const repeating = setInterval(acknowledge, ACKNOWLEDGE_EVERY_MS);
    acknowledge();
    yield this.#read().finally(() => clearInterval(repeating));
    for (;;) yield this.#read();
  }

  close(): void {
    this.connection.close();
  }

  async #read(): Promise<Buffer> {
    const unread = this.#unread;
    this.#unread = unread.subarray(Infinity);
    return unread.length > 0 ? unread : this.#receive();
  }

  async #receive(): Promise<Buffer> {
    const { wire, node } = this.connection;
    const [filled, spare] = this.#buffers;
    while (filled.length === 0) {
      if (wire.hasClosed) throw new LinkBrokenError(`The replication link to node ${node} broke: ${wire.failure}.`);
      await new Promise<void>((resolve) => (this.#wake = resolve));
    }
    this.#buffers = [spare, filled];
    wire.socket.resume();
    return filled.lend();
  }
}
