/** A command's argument. A string stands for its UTF-8 bytes. */
export type Argument = string | Buffer;

/** Returns an argument in lower case, for comparing with an option's name. As in Redis, it ends at the first NUL. */
export function wordAt(args: Argument[], index: number): string {
  const text = String(args[index] ?? '');
  const end = text.indexOf('\0');
  return (end < 0 ? text : text.slice(0, end)).toLowerCase();
}

/** Returns a key's bytes as a latin1 string, so that a key is the same Map key whether given as text or as a Buffer. */
export function idOf(key: Argument): string {
  if (typeof key !== 'string') return key.toString('latin1');
  return Buffer.byteLength(key) === key.length ? key : Buffer.from(key).toString('latin1');
}
