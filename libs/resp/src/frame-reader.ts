import { FrameScanner } from './frame-scanner.ts';
import { Frame, MAX_FRAME_BYTES } from './frame.ts';

const SIMPLE_ERROR = '-'.charCodeAt(0);
const BULK_ERROR = '!'.charCodeAt(0);

export interface FrameSink {
  frame(frame: Frame, isError: boolean): void;
  /** A reply was longer than MAX_FRAME_BYTES and has been dropped. The replies after it are unharmed. */
  oversizedFrame(): void;
}

/** Gives a function that cuts the first `length` of `bytes` into replies, and keeps no view of them. */
export function createFrameReader(sink: FrameSink): (bytes: Buffer, length: number) => void {
  const scanner = new FrameScanner();
  let type = 0;
  let begun = '';
  let size = 0;
  return (bytes, length) => {
    const text = bytes.toString('latin1', 0, length);
    for (let at = 0; at < length;) {
      if (size === 0) type = bytes[at]!;
      const found = scanner.scan(bytes, at, length);
      const end = found < 0 ? length : found;
      size += end - at;
      const encoded = size > MAX_FRAME_BYTES ? '' : begun + text.slice(at, end);
      if (found < 0) return void (begun = encoded);
      begun = '';
      size = 0;
      at = end;
      if (encoded.length === 0) sink.oversizedFrame();
      else sink.frame(new Frame(encoded), type === SIMPLE_ERROR || type === BULK_ERROR);
    }
  };
}
