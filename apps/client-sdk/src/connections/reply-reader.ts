// The only file that reaches past ioredis's public entry point. ioredis is pinned, and reply-reader.test.ts checks
// what is assumed here.
import { Decoder, RESP_TYPES } from 'ioredis/built/resp/decoder.js';

export interface ReplySink {
  /** Asked as each reply begins: whether its strings are wanted as Buffers. */
  wantsBuffers(): boolean;
  reply(value: unknown): void;
  errorReply(error: Error): void;
  /** A RESP3 push, whose strings are always Buffers. */
  pushed(message: unknown[]): void;
}

/** Feeds a connection's bytes to ioredis's decoder. The function that it returns throws on anything but RESP. */
export function createReplyReader(sink: ReplySink, stringNumbers: boolean): (chunk: Buffer) => void {
  const mappingOf = (type: typeof String | typeof Buffer) => ({
    [RESP_TYPES.SIMPLE_STRING]: type,
    [RESP_TYPES.BLOB_STRING]: type,
    [RESP_TYPES.NUMBER]: stringNumbers ? String : Number,
  });
  const text = mappingOf(String);
  const binary = mappingOf(Buffer);
  const decoder = new Decoder({
    getTypeMapping: () => (sink.wantsBuffers() ? binary : text),
    onReply: (value) => sink.reply(value),
    onErrorReply: (error) => sink.errorReply(error as Error),
    onPush: (message) => sink.pushed(message),
  });
  return (chunk) => decoder.write(chunk);
}
