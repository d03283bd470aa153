import type { Writable } from 'node:stream';
import type { Argument } from './argument.ts';
import type { Command } from './command.ts';

/** A command to write, in a chain of them. */
export interface Request {
  command: Command;
  args: Argument[];
  next: Request | undefined;
}

/** Text is cut into pieces of about this length, far below the longest string that V8 can make. */
const PIECE_LENGTH = 1 << 20;
/** A longer argument is not worth copying into the text around it. */
const LONG_ARGUMENT = 1 << 14;
/** After a batch that was not ASCII, this many are measured exactly before ASCII is tried again. */
const EXACT_BATCHES = 256;

// Each line starts with the line end of the one before, which halves the strings to join.
const LENGTH_LINES = Array.from({ length: 1024 }, (_, length) => `\r\n$${length}\r\n`);
const COUNT_LINES = Array.from({ length: 32 }, (_, args) => `\r\n*${args + 1}`);

function encode(first: Request, exact: boolean): Argument[] {
  const pieces: Argument[] = [];
  let text = `*${first.args.length + 1}`;
  for (let call = first; ;) {
    text += call.command.encoded;
    for (const arg of call.args) {
      const isText = typeof arg === 'string';
      const length = exact && isText ? Buffer.byteLength(arg) : arg.length;
      text += length < LENGTH_LINES.length ? LENGTH_LINES[length]! : `\r\n$${length}\r\n`;
      if (isText && length < LONG_ARGUMENT && text.length < PIECE_LENGTH) {
        text += arg;
      } else {
        pieces.push(text, arg);
        text = '';
      }
    }
    if (call.next === undefined) break;
    call = call.next;
    const count = call.args.length;
    text += count < COUNT_LINES.length ? COUNT_LINES[count]! : `\r\n*${count + 1}`;
  }
  pieces.push(text + '\r\n');
  return pieces;
}

const isWide = (piece: Argument) => typeof piece === 'string' && Buffer.byteLength(piece) !== piece.length;

/**
 * Writes a chain of calls in one system call. Most traffic is ASCII, where a string's length is its size in bytes, so
 * a batch is encoded on that guess and checked once as a whole.
 */
export class RequestWriter {
  #exactBatches = 0;

  write(socket: Writable, first: Request): void {
    let pieces = this.#exactBatches === 0 ? encode(first, false) : undefined;
    let encoding: BufferEncoding = 'latin1';
    if (pieces === undefined || pieces.some(isWide)) {
      this.#exactBatches = (this.#exactBatches || EXACT_BATCHES) - 1;
      pieces = encode(first, true);
      encoding = 'utf8';
    }
    if (pieces.length === 1) return void socket.write(pieces[0], encoding);
    socket.cork();
    for (const piece of pieces) socket.write(piece, encoding);
    socket.uncork();
  }
}
