import { isUtf8 } from 'node:buffer';
import { keyText } from '@slotwise/protocol/wire';

/** For JSON: bytes become text, with escapes where they are not UTF-8, and an integer too large for a number stays text. */
export function printable(reply: unknown): unknown {
  if (Buffer.isBuffer(reply)) return isUtf8(reply) ? String(reply) : keyText(reply);
  if (Array.isArray(reply)) return reply.map(printable);
  if (reply instanceof Error) return { error: reply.message };
  return typeof reply === 'string' && Number.isSafeInteger(Number(reply)) ? Number(reply) : reply;
}

/** A Redis reply with one value on each line, and a nested list indented. */
export function replyLines(reply: unknown): string[] {
  if (reply === null) return ['(nil)'];
  if (typeof reply === 'string' || typeof reply === 'number') return String(reply).split(/\r?\n/);
  if (!Array.isArray(reply)) return [`(error) ${(reply as { error: string }).error}`];
  if (reply.length === 0) return ['(empty list)'];
  return reply.flatMap((item) =>
    Array.isArray(item) ? replyLines(item).map((line) => `  ${line}`) : replyLines(item),
  );
}
