/** A command's argument. A string stands for its UTF-8 bytes. */
export type Argument = string | Buffer;

export const wordAt = (args: Argument[], index: number): string => String(args[index] ?? '').toLowerCase();

/** The same string for a key given as text and as bytes, and different strings for different keys. */
export function idOf(key: Argument): string {
  if (typeof key !== 'string') return key.toString('latin1');
  return Buffer.byteLength(key) === key.length ? key : Buffer.from(key).toString('latin1');
}
