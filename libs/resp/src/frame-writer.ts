import type { Writable } from 'node:stream';
import { encodeString } from './encode.ts';
import type { Request } from './request-writer.ts';

/** Text is written in pieces of about this length, far below the longest string that V8 can make. */
const PIECE_LENGTH = 1 << 20;

interface ForwardedRequest extends Request {
  /** The request as its client sent it, if it can be passed on unchanged. */
  encoded: string | Buffer | undefined;
  next: ForwardedRequest | undefined;
}

function encodeRequest({ command, args }: Request): string {
  let text = `*${args.length + 1}\r\n${encodeString(command.spelling)}`;
  for (const arg of args) text += encodeString(arg);
  return text;
}

/** Writes a chain of requests in one system call. Most of them arrived in RESP and need no encoding. */
export function writeFrames(socket: Writable, first: ForwardedRequest): void {
  let text = '';
  for (let request: ForwardedRequest | undefined = first; request !== undefined; request = request.next) {
    const encoded = request.encoded ?? encodeRequest(request);
    if (typeof encoded === 'string' && text.length < PIECE_LENGTH) {
      text += encoded;
      continue;
    }
    if (socket.writableCorked === 0) socket.cork();
    if (text !== '') socket.write(text, 'latin1');
    socket.write(encoded, 'latin1');
    text = '';
  }
  if (text !== '') socket.write(text, 'latin1');
  socket.uncork();
}
