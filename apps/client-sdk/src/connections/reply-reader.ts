// The only file that reaches past ioredis's public entry point. ioredis is pinned, and reply-reader.test.ts checks
// what is assumed here.
import { isAscii } from 'node:buffer';
import { Decoder, RESP_TYPES } from 'ioredis/built/resp/decoder.js';

export interface ReplySink {
  /** Whether the server may push, which only a RESP3 connection does. */
  readonly hearsPushes: boolean;
  /** Asked as each reply begins: whether its strings are wanted as Buffers. */
  wantsBuffers(): boolean;
  reply(value: unknown): void;
  errorReply(error: Error): void;
  /** A push, whose strings are always Buffers. */
  pushed(message: unknown[]): void;
}

/** Every socket reads into this, and nothing that is decoded from it may keep a view of it. */
export const INBOX = Buffer.allocUnsafeSlow(2 << 20);

/** From this length on, checking for ASCII and copying is faster than decoding UTF-8. */
const LONG_TEXT = 2048;
const [O, K] = Buffer.from('OK');

interface Cutting {
  isText: boolean;
  /** Whether the decoder holds the start of a string that did not end in the last chunk. */
  isMidString: boolean;
}

let cutting: Cutting;

/**
 * A chunk as the decoder sees it. The decoder reads it by index, and takes strings out with `subarray` alone: with no
 * end for a part that it keeps until the next chunk, and otherwise for a whole string or the last part of one. On a
 * whole string of a text reply it only calls `toString`, so it can be given the text itself, which spares a Buffer.
 */
class Chunk extends Uint8Array {
  override subarray(start: number, end?: number): Uint8Array<ArrayBuffer> {
    if (end === undefined || cutting.isMidString || !cutting.isText) {
      cutting.isMidString = end === undefined;
      const copy = Buffer.allocUnsafe((end ?? this.length) - start);
      INBOX.copy(copy, 0, start, start + copy.length);
      return copy;
    }
    return textOf(start, end) as unknown as Uint8Array<ArrayBuffer>;
  }
}

function textOf(start: number, end: number): string {
  if (end - start === 2 && INBOX[start] === O && INBOX[start + 1] === K) return 'OK';
  const isLongAscii = end - start >= LONG_TEXT && isAscii(INBOX.subarray(start, end));
  return INBOX.toString(isLongAscii ? 'latin1' : undefined, start, end);
}

/** Gives a function that decodes the first `length` bytes of INBOX. It throws on anything but RESP. */
export function createReplyReader(sink: ReplySink, stringNumbers: boolean): (length: number) => void {
  const mappingOf = (type: typeof String | typeof Buffer) => ({
    [RESP_TYPES.SIMPLE_STRING]: type,
    [RESP_TYPES.BLOB_STRING]: type,
    [RESP_TYPES.NUMBER]: stringNumbers ? String : Number,
  });
  const text = mappingOf(String);
  const binary = mappingOf(Buffer);
  const own: Cutting = { isText: false, isMidString: false };
  const decoder = new Decoder({
    getTypeMapping() {
      const wantsBuffers = sink.wantsBuffers();
      own.isText = !wantsBuffers && !sink.hearsPushes;
      return wantsBuffers ? binary : text;
    },
    onReply: (value) => sink.reply(value),
    onErrorReply: (error) => sink.errorReply(error as Error),
    onPush: (message) => sink.pushed(message),
  });
  return (length) => {
    cutting = own;
    decoder.write(new Chunk(INBOX.buffer, 0, length));
  };
}
