export type ClientErrorCode =
  | 'closed'
  | 'connection-lost'
  | 'cross-slot'
  | 'invalid-argument'
  | 'limit-exceeded'
  | 'node-gone'
  | 'node-mismatch'
  | 'outcome-unknown'
  | 'queue-full'
  | 'reserved-key'
  | 'timeout'
  | 'unsupported-command';

export interface ErrorPlace {
  node?: string;
  slot?: number;
  cause?: unknown;
}

/** A failure in the SDK, as opposed to a server's reply. Only after `outcome-unknown` may a write have been applied. */
export class ClientError extends Error {
  override readonly name = 'ClientError';
  readonly node?: string;
  readonly slot?: number;

  constructor(
    readonly code: ClientErrorCode,
    message: string,
    { node, slot, cause }: ErrorPlace = {},
  ) {
    super(message, cause === undefined ? undefined : { cause });
    this.node = node;
    this.slot = slot;
  }
}

/** The text is ioredis's, which callers match. */
export const closedError = () => new ClientError('closed', 'Connection is closed.');

export const invalidArgumentError = (message: string) => new ClientError('invalid-argument', message);

export const arityError = (name: string) => invalidArgumentError(`ERR wrong number of arguments for '${name}' command`);

export const ignore = (): void => {};
