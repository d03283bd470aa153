import { FrameScanner, ReplyDecoder } from '@slotwise/resp';

const ERROR = '-'.charCodeAt(0);

/** Cuts whole replies that stand one after another. */
export function splitReplies(bytes: Buffer): Buffer[] {
  const scanner = new FrameScanner();
  const replies: Buffer[] = [];
  for (let at = 0; at < bytes.length;) replies.push(bytes.subarray(at, (at = scanner.scan(bytes, at, bytes.length))));
  return replies;
}

/** The text of a reply that is an error. */
export const errorIn = (reply: Buffer): string | undefined =>
  reply[0] === ERROR ? reply.toString('utf8', 1, reply.length - 2) : undefined;

/** The value of one whole reply. Integers are strings, which keeps 64-bit ones exact. */
export function decodeReply<T>(reply: Buffer, stringsAs: 'text' | 'bytes'): T {
  let decoded: unknown;
  const keep = (value: unknown) => void (decoded = value);
  const sink = { wantsBuffers: () => stringsAs === 'bytes', reply: keep, errorReply: keep, pushed: keep };
  new ReplyDecoder(sink, true).write(reply, reply.length);
  return decoded as T;
}
