/** A Redis reply with one value on each line, and a nested list indented. */
export function replyLines(reply: unknown): string[] {
  if (reply === null) return ['(nil)'];
  if (!Array.isArray(reply)) {
    return typeof reply === 'object' ? [`(error) ${(reply as { error: string }).error}`] : String(reply).split(/\r?\n/);
  }
  if (reply.length === 0) return ['(empty list)'];
  return reply.flatMap((item) =>
    Array.isArray(item) ? replyLines(item).map((line) => `  ${line}`) : replyLines(item),
  );
}
