/** A command's argument. A string stands for its UTF-8 bytes. */
export type Argument = string | Buffer;

/** An option's name in lower case. Redis compares options as C strings, so it too ends at the first NUL. */
export function wordAt(args: Argument[], index: number): string {
  const text = String(args[index] ?? '');
  const end = text.indexOf('\0');
  return (end < 0 ? text : text.slice(0, end)).toLowerCase();
}

/** The same string for a key given as text and as bytes, and different strings for different keys. */
export function idOf(key: Argument): string {
  if (typeof key !== 'string') return key.toString('latin1');
  return Buffer.byteLength(key) === key.length ? key : Buffer.from(key).toString('latin1');
}
