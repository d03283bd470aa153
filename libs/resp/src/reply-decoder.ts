// The only file that reaches past ioredis's public entry point. ioredis is pinned, and reply-decoder.test.ts checks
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

/** Between these lengths, checking for ASCII and copying beats decoding UTF-8. Above, Node copies off the heap. */
const [LONG_TEXT, HUGE_TEXT] = [2048, 1_000_000];
/** One array for each length up to which a loop here beats a call into Node. */
const CHAR_CODES = Array.from({ length: 21 }, (_, length) => Array.from({ length }, () => 0));

interface Cutting {
  /** Whether whole strings may be taken out as text. */
  isText: boolean;
  /** Whether the decoder holds the start of a string that did not end in the last chunk. */
  isMidString: boolean;
  /** Whether a string of the present reply was taken out as bytes. */
  hasBytes: boolean;
}

let cutting: Cutting;
let source: Buffer;

/**
 * A chunk as the decoder sees it. The decoder reads it by index, and takes strings out with `subarray` alone: with no
 * end for a part that it keeps until the next chunk, and otherwise for a whole string or the last part of one. It hands
 * a whole string on as it is, or calls its `toString`, so it can be given the text itself, which spares a Buffer.
 */
class Chunk extends Uint8Array {
  override subarray(start: number, end?: number): Uint8Array<ArrayBuffer> {
    if (end !== undefined && cutting.isText && !cutting.isMidString) {
      return textOf(source, start, end) as unknown as Uint8Array<ArrayBuffer>;
    }
    const isLastPart = cutting.isMidString && end !== undefined;
    cutting.isMidString = end === undefined;
    cutting.hasBytes = true;
    // The parts are joined into a new Buffer at once.
    if (isLastPart) return source.subarray(start, end) as Buffer<ArrayBuffer>;
    const copy = Buffer.allocUnsafe((end ?? this.length) - start);
    source.copy(copy, 0, start, start + copy.length);
    return copy;
  }
}

function textOf(bytes: Buffer, start: number, end: number): string {
  if (end - start < CHAR_CODES.length) {
    const codes = CHAR_CODES[end - start]!;
    let seen = 0;
    for (let i = 0; i < codes.length; i++) seen |= codes[i] = bytes[start + i]!;
    if (seen < 0x80) return String.fromCharCode(...codes);
  }
  const isLongAscii = end - start >= LONG_TEXT && end - start < HUGE_TEXT && isAscii(bytes.subarray(start, end));
  return bytes.toString(isLongAscii ? 'latin1' : undefined, start, end);
}

/** A reply with each of its Buffers turned into text. */
export const asText = (reply: unknown): unknown =>
  Buffer.isBuffer(reply) ? textOf(reply, 0, reply.length) : Array.isArray(reply) ? reply.map(asText) : reply;

/** Gives a function that decodes the first `length` of `bytes`, and keeps no view of them. It throws on anything but RESP. */
export function createReplyDecoder(sink: ReplySink, stringNumbers: boolean): (bytes: Buffer, length: number) => void {
  const mapping = {
    [RESP_TYPES.SIMPLE_STRING]: Buffer,
    [RESP_TYPES.BLOB_STRING]: Buffer,
    [RESP_TYPES.NUMBER]: stringNumbers ? String : Number,
  };
  const own: Cutting = { isText: false, isMidString: false, hasBytes: false };
  const decoder = new Decoder({
    getTypeMapping() {
      own.isText = !sink.wantsBuffers() && !sink.hearsPushes;
      own.hasBytes = false;
      return mapping;
    },
    onReply: (value) => sink.reply(own.hasBytes && !sink.wantsBuffers() ? asText(value) : value),
    onErrorReply: (error) => sink.errorReply(error as Error),
    onPush: (message) => sink.pushed(message),
  });
  return (bytes, length) => {
    source = bytes;
    cutting = own;
    decoder.write(new Chunk(bytes.buffer as ArrayBuffer, bytes.byteOffset, length));
  };
}
