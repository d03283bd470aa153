import { type ErrorCode, SlotwiseError } from '@slotwise/protocol';
import { type ByteBuffer, encodeCommand, encodeWords, ReplyDecoder } from '@slotwise/resp';
import { type Address, publicAddress } from '../model/address.ts';
import { decodeReply, errorIn } from './replies.ts';
import { inOneWrite } from './one-write.ts';
import { Selector } from './selector.ts';
import { Wire } from './wire.ts';

export type Argument = string | number | Buffer;
export type Info = Record<string, string | undefined>;

const PING = encodeCommand('PING');

/** The node ran a command and answered with an error. */
export class ReplyError extends SlotwiseError {
  constructor(
    code: ErrorCode,
    message: string,
    readonly reply: string,
  ) {
    super(code, message);
  }
}

/** For `catch`: gives undefined where the node refused the command, and throws any other failure. */
export function ignoreRefusal(error: unknown): undefined {
  if (!(error instanceof ReplyError)) throw error;
}

/** Explains the failures whose own text names no cause that an operator would know. */
function inPlainWords(failure: string): string {
  if (/wrong version number|packet length too long/.test(failure))
    return 'it does not speak TLS. Write redis://, or give its TLS port';
  return failure;
}

/**
 * One connection to one node. It never reconnects or resends, so that while it is open, every command on it reached
 * the same server process, in order. Integer replies are strings, which keeps 64-bit ones exact. Its commands run in
 * database `db`, which is 0 unless it came from `in`.
 */
export class Connection {
  readonly wire: Wire;
  /** Called for each command. */
  onUse: (() => void) | undefined;
  /** How often it has sent these commands, which a server counts together with those of other programs. */
  readonly ownCalls: { info: number; whoami: number };
  readonly #selector: Selector;

  private constructor(
    readonly node: string,
    readonly address: Address,
    readonly db = 0,
    shared?: Connection,
  ) {
    this.wire = shared?.wire ?? new Wire(address);
    this.ownCalls = shared?.ownCalls ?? { info: 0, whoami: 0 };
    this.onUse = shared && (() => shared.onUse?.());
    this.#selector = shared
      ? shared.#selector
      : new Selector(this.wire, (reply, refused) => this.#refusal(reply, `SELECT ${refused}`));
  }

  static async open(node: string, address: Address): Promise<Connection> {
    const connection = new Connection(node, address);
    try {
      if (!(await connection.wire.connected())) throw connection.#unreachable();
      const { username, password } = address;
      // A full server has closed the connection by now, and a second write would fail before its reason is read.
      await inOneWrite(connection, () => {
        const signingIn = (username ?? password) && connection.call('AUTH', username ?? 'default', password ?? '');
        // The server's count of this command tells Slotwise's connections from those of other programs.
        connection.call('ACL', 'WHOAMI').catch(() => {});
        return [signingIn];
      });
      return connection;
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  /** The same connection, for commands in another database. They keep their order among all its other commands. */
  in(db: number): Connection {
    return db === this.db ? this : new Connection(this.node, this.address, db, this);
  }

  get isOpen(): boolean {
    return !this.wire.socket.destroyed;
  }

  /** The reply, with its strings as text. */
  call<T = string>(command: string, ...args: Argument[]): Promise<T> {
    return this.callWith(command, args);
  }

  /** As `call`, for more arguments than can be spread. */
  callWith<T = string>(command: string, args: Argument[]): Promise<T> {
    return this.#call(command, args, (reply) => decodeReply<T>(reply, 'text'));
  }

  /** The reply, with its strings as bytes. */
  bytes<T = Buffer>(command: string, ...args: Argument[]): Promise<T> {
    return this.#call(command, args, (reply) => decodeReply<T>(reply, 'bytes'));
  }

  /** The reply as it came, for a caller that reads a long one faster by itself. It is a view of `into`. */
  undecoded(into: ByteBuffer, command: string, ...args: Argument[]): Promise<Buffer> {
    return this.#call(command, args, (reply) => reply, undefined, into);
  }

  /** As `call`, for a command that is encoded already. */
  callEncoded<T = string>(command: string, encoded: Buffer): Promise<T> {
    return this.#call(command, [], (reply) => decodeReply<T>(reply, 'text'), encoded);
  }

  /** Sends encoded commands, and gives their replies as they came, errors too. */
  async send(commands: Buffer, replies: number, into?: ByteBuffer): Promise<Buffer> {
    this.onUse?.();
    const answer = await this.#selector.send(this.db, commands, replies, into);
    if (!answer) throw this.#unreachable();
    return answer;
  }

  async info(...sections: string[]): Promise<Info> {
    return parseInfo(await this.call('INFO', ...sections));
  }

  whoAmI(): Promise<string> {
    this.ownCalls.whoami++;
    return this.call('ACL', 'WHOAMI');
  }

  /** Reads only these fields of INFO, for where every node is asked. Picking 6 of 120 takes an eighth of the processor time of `info`. */
  async infoFields(fields: readonly string[], ...sections: string[]): Promise<Info> {
    const text = await this.call('INFO', ...sections);
    const info: Info = {};
    for (const field of fields) {
      const line = text.indexOf(`\n${field}:`);
      if (line >= 0) info[field] = text.slice(line + field.length + 2, text.indexOf('\r', line));
    }
    return info;
  }

  /** Hands each message's contents to `listener`. The connection then serves nothing else. */
  async subscribe<T>(channels: string[], listener: (message: T) => void): Promise<void> {
    const ignore = () => {};
    const reply = (value: unknown) => {
      const [kind, , message] = value as [kind: Buffer, channel: Buffer, T];
      if (String(kind) === 'message') listener(message);
    };
    const decoder = new ReplyDecoder({ wantsBuffers: () => true, reply, errorReply: ignore, pushed: ignore }, true);
    this.wire.onUnasked = (bytes) => decoder.write(bytes, bytes.length);
    await this.call('SUBSCRIBE', ...channels);
  }

  /** Keeps a node with a `timeout` from hanging up. A broken connection fails whatever uses it next. */
  keepAlive(): void {
    if (!this.wire.onUnasked) void this.wire.send(PING, 1);
  }

  onClose(listener: (error: SlotwiseError) => void): void {
    this.wire.socket.once('close', () => listener(this.#unreachable()));
  }

  close(): void {
    this.wire.socket.destroy();
  }

  /** Closes it, and resolves once its `onClose` listeners have heard so. */
  async closed(): Promise<void> {
    if (!this.wire.hasClosed) await new Promise((resolve) => (this.onClose(resolve), this.close()));
  }

  async #call<T>(
    command: string,
    args: Argument[],
    read: (reply: Buffer) => T,
    encoded = encodeWords([command, ...args]),
    into?: ByteBuffer,
  ): Promise<T> {
    if (command === 'INFO') this.ownCalls.info++;
    const reply = await this.send(encoded, 1, into);
    const error = errorIn(reply);
    if (error === undefined) return read(reply);
    throw this.#refusal(
      error,
      /^(ACL|CLIENT|CONFIG|FUNCTION)$/.test(command) ? `${command} ${String(args[0])}` : command,
    );
  }

  get #name(): string {
    return `Node ${this.node} (${publicAddress(this.address)})`;
  }

  #unreachable(): SlotwiseError {
    return new SlotwiseError(
      'node-unreachable',
      `${this.#name} cannot be reached: ${inPlainWords(this.wire.failure)}.`,
    );
  }

  #refusal(reply: string, command: string): ReplyError {
    const node = this.#name;
    if (/^(WRONGPASS|NOAUTH)/.test(reply)) {
      const hint = this.address.hasEscapes
        ? ' In a URL, % and two hex digits stand for one character. If the password itself has a %, write that as %25.'
        : '';
      return new ReplyError(
        'node-auth-failed',
        `${node} wants another user or password than its URL gives.${hint}`,
        reply,
      );
    }
    if (reply.startsWith('NOPERM')) {
      return new ReplyError('node-rights-missing', `${node} does not let our ACL user run ${command}.`, reply);
    }
    const code = /^(LOADING|BUSY |MASTERDOWN|ERR max number)/.test(reply) ? 'node-unreachable' : 'node-unsupported';
    return new ReplyError(code, `${node} refused ${command}: ${reply}`, reply);
  }
}

export function parseInfo(text: string): Info {
  const info: Info = {};
  for (const line of text.split('\r\n')) {
    const colon = line.indexOf(':');
    if (colon > 0) info[line.slice(0, colon)] = line.slice(colon + 1);
  }
  return info;
}

/** Reads the `name=value` pairs in an INFO field or a line of CLIENT LIST. */
export function fieldsOf(text = ''): Info {
  return Object.fromEntries(
    Array.from(text.matchAll(/([\w-]+)=([^\s,]*)/g), ([, name, value]) => [name, value]),
  ) as Info;
}

/** The keys in these databases, reserved ones too, from INFO's keyspace section. */
export const keyCount = (info: Info, databases: readonly number[]): number =>
  databases.reduce((sum, db) => sum + Number(/\bkeys=(\d+)/.exec(info[`db${db}`] ?? '')?.[1] ?? 0), 0);
