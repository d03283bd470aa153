import { type Argument, idOf } from './argument.ts';
import type { Command } from './command.ts';
import type { SocketWriter } from './socket-writer.ts';

/** A command to write. Requests form a linked list through `next`. */
export interface Request {
  command: Command;
  args: Argument[];
  /** The request as a client sent it, if it can be passed on unchanged. */
  encoded: string | Buffer | undefined;
  next: Request | undefined;
}

/** Text is cut into pieces of about this length, since V8 is much slower to make a string of over 128 KiB. */
const PIECE_LENGTH = 32 << 10;
/** A longer argument is not worth copying into the text around it. */
const LONG_ARGUMENT = 4 << 10;
/** After a batch that was not ASCII, this many are converted argument by argument before ASCII is tried again. */
const EXACT_BATCHES = 256;

// Each line starts with the line end of the one before, which halves the strings to join.
const LENGTH_LINES = Array.from({ length: 1024 }, (_, length) => `\r\n$${length}\r\n`);
const COUNT_LINES = Array.from({ length: 32 }, (_, args) => `\r\n*${args + 1}`);

const isNonAscii = (piece: Argument) => typeof piece === 'string' && Buffer.byteLength(piece) !== piece.length;

/** Encodes the requests from `first` up to `end`. Unless `isExact`, the pieces are right only if they are ASCII. */
function encode(first: Request, end: Request | undefined, isExact: boolean): Argument[] {
  const pieces: Argument[] = [];
  let text = `*${first.args.length + 1}`;
  for (let request = first; ;) {
    const { command, args } = request;
    text += isExact ? idOf(command.encoded) : command.encoded;
    for (let place = 0; place < args.length; place++) {
      let arg = args[place]!;
      if (isExact && isNonAscii(arg)) arg = arg.length < LONG_ARGUMENT ? idOf(arg) : Buffer.from(arg);
      const { length } = arg;
      text += length < LENGTH_LINES.length ? LENGTH_LINES[length]! : `\r\n$${length}\r\n`;
      if (typeof arg === 'string' && length < LONG_ARGUMENT && text.length < PIECE_LENGTH) {
        text += arg;
      } else {
        pieces.push(text, arg);
        text = '';
      }
    }
    if (request.next === end) break;
    request = request.next!;
    const count = request.args.length;
    text += count < COUNT_LINES.length ? COUNT_LINES[count]! : `\r\n*${count + 1}`;
  }
  pieces.push(text + '\r\n');
  return pieces;
}

/**
 * Writes a chain of requests in one system call. Most traffic is ASCII, where a string's length is its size in bytes, so
 * a batch is encoded on that guess and checked once as a whole. With `encodeValue` in its place, a pipelined GET or SET
 * of the SDK takes 14% more processor time.
 */
export class RequestWriter {
  #exactBatches = 0;

  constructor(private readonly output: SocketWriter) {}

  write(first: Request): void {
    for (let request: Request | undefined = first; request !== undefined;) {
      request = request.encoded === undefined ? this.#addUnencoded(request) : this.#addEncoded(request);
    }
    this.output.send();
  }

  /** Adds a run of requests that need no encoding, and returns the one after it. */
  #addEncoded(first: Request): Request | undefined {
    let text = '';
    let request: Request | undefined = first;
    for (; request?.encoded !== undefined; request = request.next) {
      const { encoded } = request;
      if (typeof encoded === 'string' && encoded.length < LONG_ARGUMENT && text.length < PIECE_LENGTH) {
        text += encoded;
        continue;
      }
      if (text !== '') this.output.add(text);
      this.output.add(encoded);
      text = '';
    }
    if (text !== '') this.output.add(text);
    return request;
  }

  #addUnencoded(first: Request): Request | undefined {
    let end = first.next;
    while (end !== undefined && end.encoded === undefined) end = end.next;
    let pieces = this.#exactBatches === 0 ? encode(first, end, false) : undefined;
    if (pieces === undefined || pieces.some(isNonAscii)) {
      this.#exactBatches = (this.#exactBatches || EXACT_BATCHES) - 1;
      pieces = encode(first, end, true);
    }
    for (const piece of pieces) this.output.add(piece);
    return end;
  }
}
