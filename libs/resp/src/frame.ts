import { FrameScanner } from './frame-scanner.ts';

export type Protocol = 2 | 3;

/** The most that one request or one reply may hold on its way through a session. */
export const MAX_FRAME_BYTES = 128 << 20;
/** Frames are sliced from one string of up to this many bytes, since making a string costs more than slicing one. */
export const TEXT_WINDOW_BYTES = 64 << 10;
/** A frame of this size is passed on as bytes where it can be, since a string of it would be two more copies. */
export const LONG_FRAME_BYTES = 8 << 10;

/**
 * One reply as the server sent it. Its bytes are held in a latin1 string, one character for each, because V8 slices
 * and joins strings without copying, where each Buffer would cost an allocation and a copy.
 */
export class Frame {
  constructor(readonly encoded: string) {}

  /** The bytes of a string or a number. */
  toBuffer(): Buffer {
    const { encoded } = this;
    const start = encoded[0] === '$' ? encoded.indexOf('\n') + 1 : 1;
    return Buffer.from(encoded.slice(start, -2), 'latin1');
  }

  toString(): string {
    return this.toBuffer().toString();
  }
}

/** Most items are strings, whose ends are found without turning the frame into bytes. */
function endOfString(encoded: string, at: number): number {
  if (encoded[++at] === '-') return encoded.indexOf('\n', at) + 1;
  let length = 0;
  for (let digit; (digit = encoded.charCodeAt(at) - 48) >= 0; at++) length = 10 * length + digit;
  return at + length + 4;
}

/** Returns the items of a list reply, whether it is decoded or a Frame. A map yields its names and values in turn. */
export function itemsOf<T = unknown>(reply: unknown): T[] {
  if (!(reply instanceof Frame)) return reply as T[];
  const { encoded } = reply;
  let bytes: Buffer | undefined;
  const scan = (at: number) => new FrameScanner().scan((bytes ??= Buffer.from(encoded, 'latin1')), at, bytes.length);
  const items: Frame[] = [];
  for (let at = encoded.indexOf('\n') + 1; at < encoded.length;) {
    const end = encoded[at] === '$' ? endOfString(encoded, at) : scan(at);
    items.push(new Frame(encoded.slice(at, end)));
    at = end;
  }
  return items as T[];
}
