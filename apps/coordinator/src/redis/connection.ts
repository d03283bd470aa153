import { isIP } from 'node:net';
import { type ErrorCode, messageOf, SlotwiseError } from '@slotwise/protocol';
import { Redis } from 'ioredis';
import { type Address, publicAddress } from '../model/address.ts';

export type Argument = string | number | Buffer;
export type Info = Record<string, string | undefined>;

const CONNECT_TIMEOUT_MS = 5000;
export const SILENCE_TIMEOUT_MS = 10_000;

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
  if (/RESP type|Protocol error/i.test(failure)) return 'what answers there is not a Redis server. Check the port';
  if (/wrong version number|packet length too long/.test(failure))
    return 'it does not speak TLS. Write redis://, or give its TLS port';
  return failure;
}

/**
 * One connection to one node. It never reconnects or resends, so that while it is open, every command on it reached
 * the same server process, in order. Integer replies are strings, which keeps 64-bit ones exact.
 */
export class Connection {
  readonly #redis: Redis;
  #failure = 'the connection closed';
  /** Called for each command. */
  onUse: (() => void) | undefined;

  private constructor(
    readonly node: string,
    readonly address: Address,
  ) {
    this.#redis = new Redis({
      host: address.host,
      port: address.port,
      tls: address.tls
        ? { secureContext: address.trust, servername: isIP(address.host) ? undefined : address.host }
        : undefined,
      // Under RESP3 ioredis drops invalidation messages.
      protocol: 2,
      stringNumbers: true,
      lazyConnect: true,
      retryStrategy: null,
      enableOfflineQueue: false,
      enableReadyCheck: false,
      autoResendUnfulfilledCommands: false,
      disableClientInfo: true,
      maintNotifications: 'disabled',
      connectTimeout: CONNECT_TIMEOUT_MS,
      socketTimeout: SILENCE_TIMEOUT_MS,
      disconnectTimeout: 0,
    });
    this.#redis.on('error', (error) => (this.#failure = error.message || String((error as { code?: string }).code)));
  }

  static async open(node: string, address: Address): Promise<Connection> {
    const connection = new Connection(node, address);
    try {
      await connection.#redis.connect().catch((error) => Promise.reject(connection.#explain(error, 'CONNECT')));
      // Sent here because ioredis carries on as the default user after some failed AUTHs.
      if (address.username ?? address.password) {
        await connection.call('AUTH', address.username ?? 'default', address.password ?? '');
      }
      return connection;
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  get isOpen(): boolean {
    return this.#redis.status === 'ready';
  }

  /** The reply, with its strings as text. */
  call<T = string>(command: string, ...args: Argument[]): Promise<T> {
    return this.callWith(command, args);
  }

  /** As `call`, for more arguments than can be spread. */
  callWith<T = string>(command: string, args: Argument[]): Promise<T> {
    return this.#settle(this.#redis.call(command, args), command, args);
  }

  /** The reply, with its strings as bytes. */
  bytes<T = Buffer>(command: string, ...args: Argument[]): Promise<T> {
    return this.#settle(this.#redis.callBuffer(command, args), command, args);
  }

  async info(...sections: string[]): Promise<Info> {
    const lines = (await this.call('INFO', ...sections)).matchAll(/^([^#:\r\n]+):(.*)$/gm);
    return Object.fromEntries(Array.from(lines, ([, field, value]) => [field, value])) as Info;
  }

  /** Invalidation messages carry a list of keys, or null for a flush. */
  onInvalidation(listener: (keys: Buffer[] | null) => void): void {
    this.#redis.on('messageBuffer', (_, keys) => listener(keys as unknown as Buffer[] | null));
  }

  onMessage(listener: (message: string) => void): void {
    this.#redis.on('message', (_, message) => listener(message));
  }

  onClose(listener: (error: SlotwiseError) => void): void {
    this.#redis.once('end', () => listener(this.#explain(undefined, '')));
  }

  close(): void {
    this.#redis.disconnect();
  }

  /** Closes it, and resolves once its `onClose` listeners have heard so. */
  async closed(): Promise<void> {
    if (this.#redis.status !== 'end') await new Promise((resolve) => (this.onClose(resolve), this.close()));
  }

  #settle<T>(reply: Promise<unknown>, command: string, args: Argument[]): Promise<T> {
    this.onUse?.();
    return (reply as Promise<T>).catch((error) => {
      throw this.#explain(
        error,
        /^(ACL|CLIENT|CONFIG|FUNCTION)$/.test(command) ? `${command} ${String(args[0])}` : command,
      );
    });
  }

  /** Keeps no `cause`: ioredis's errors carry the command's arguments, and with them passwords and users' data. */
  #explain(error: unknown, command: string): SlotwiseError {
    const node = `Node ${this.node} (${publicAddress(this.address)})`;
    if (!(error instanceof Error) || error.name !== 'ReplyError') {
      return new SlotwiseError('node-unreachable', `${node} cannot be reached: ${inPlainWords(this.#failure)}.`);
    }
    const reply = messageOf(error).replace(/, with args beginning with.*|(?<= modifier) '>.*'/s, '');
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

/** Reads the `name=value` pairs in an INFO field or a line of CLIENT LIST. */
export function fieldsOf(text = ''): Info {
  return Object.fromEntries(
    Array.from(text.matchAll(/([\w-]+)=([^\s,]*)/g), ([, name, value]) => [name, value]),
  ) as Info;
}

/** The keys in database 0, from INFO's keyspace section. */
export const keyCount = (info: Info): number => Number(fieldsOf(info.db0).keys ?? 0);
