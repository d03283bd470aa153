import { FrameScanner } from './frame-scanner.ts';
import { Frame, LONG_FRAME_BYTES, MAX_FRAME_BYTES, TEXT_WINDOW_BYTES } from './frame.ts';
import { enlarge, giveBack } from './buffer-pool.ts';

const SIMPLE_ERROR = '-'.charCodeAt(0);
const BULK_ERROR = '!'.charCodeAt(0);

export interface FrameSink {
  frame(frame: Frame, isError: boolean): void;
  /** Receives a long reply that is not an error, in a buffer that is reused. If it returns false, `frame` is called. */
  longFrame?(bytes: Buffer): boolean;
  /** A reply was longer than MAX_FRAME_BYTES and has been dropped. The replies after it are unharmed. */
  oversizedFrame(): void;
}

const isError = (type: number | undefined) => type === SIMPLE_ERROR || type === BULK_ERROR;

/** Returns a function that splits the first `length` bytes of a chunk into replies. The chunk may be reused after. */
export function createFrameReader(sink: FrameSink): (bytes: Buffer, length: number) => void {
  const scanner = new FrameScanner();
  /** The `size` bytes so far of a reply that spans chunks. They are dropped once they exceed MAX_FRAME_BYTES. */
  let partial: Buffer | undefined;
  let size = 0;

  function gather(bytes: Buffer, start: number, end: number): void {
    const filled = size;
    size += end - start;
    if (size > MAX_FRAME_BYTES) return void (partial = undefined);
    if (partial === undefined || size > partial.length) {
      partial = enlarge(partial, filled, Math.min(MAX_FRAME_BYTES, Math.max(size + scanner.missingBytes, 2 * filled)));
    }
    bytes.copy(partial, filled, start, end);
  }

  function deliver(bytes: Buffer, start: number, end: number): void {
    const isOffered = end - start >= LONG_FRAME_BYTES && !isError(bytes[start]);
    if (isOffered && sink.longFrame?.(bytes.subarray(start, end))) return;
    sink.frame(new Frame(bytes.toString('latin1', start, end)), isError(bytes[start]));
  }

  function deliverGathered(): void {
    const [bytes, length] = [partial, size];
    [partial, size] = [undefined, 0];
    if (bytes === undefined) return sink.oversizedFrame();
    deliver(bytes, 0, length);
    giveBack(bytes);
  }

  return (bytes, length) => {
    let text = '';
    let textStart = 0;
    for (let at = 0, end; at < length; at = end) {
      end = scanner.scan(bytes, at, length);
      if (end < 0) return gather(bytes, at, length);
      if (size > 0) {
        gather(bytes, at, end);
        deliverGathered();
      } else if (end - at >= LONG_FRAME_BYTES) {
        deliver(bytes, at, end);
      } else {
        if (end > textStart + text.length) {
          textStart = at;
          text = bytes.toString('latin1', at, Math.min(length, at + TEXT_WINDOW_BYTES));
        }
        sink.frame(new Frame(text.slice(at - textStart, end - textStart)), isError(bytes[at]));
      }
    }
  };
}
