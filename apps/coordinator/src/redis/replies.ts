import { FrameScanner, ReplyDecoder } from '@slotwise/resp';

const ERROR = '-'.charCodeAt(0);

/** Where each begins of the whole replies that stand one after another from `at` on. */
export function startsOfReplies(bytes: Buffer, at = 0): number[] {
  const scanner = new FrameScanner();
  const starts: number[] = [];
  for (; at < bytes.length; at = scanner.scan(bytes, at, bytes.length)) starts.push(at);
  return starts;
}

/**
 * The text of the reply at `start`, if it is an error. It leaves out where the server quotes the command's arguments,
 * which hold passwords and users' data.
 */
export function errorIn(bytes: Buffer, start = 0): string | undefined {
  if (bytes[start] !== ERROR) return undefined;
  const error = bytes.toString('utf8', start + 1, bytes.indexOf('\r\n', start));
  return error.replace(/, with args beginning with.*|(?<= modifier) '>.*'/s, '');
}

/** The value of one whole reply. Integers are strings, which keeps 64-bit ones exact. */
export function decodeReply<T>(reply: Buffer, stringsAs: 'text' | 'bytes'): T {
  let decoded: unknown;
  const keep = (value: unknown) => void (decoded = value);
  const sink = { wantsBuffers: () => stringsAs === 'bytes', reply: keep, errorReply: keep, pushed: keep };
  new ReplyDecoder(sink, true).write(reply, reply.length);
  return decoded as T;
}
