const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });
const UNPRINTABLE = /[\p{Cc}\p{Cf}\uFFFD]/u;

/**
 * A key for people to read: itself where it is printable UTF-8, otherwise with `\xNN` for each byte outside ASCII text.
 */
export function keyText(key: string | Uint8Array): string {
  const text = typeof key === 'string' ? key : utf8.decode(key);
  if (!UNPRINTABLE.test(text)) return text;
  const bytes = typeof key === 'string' ? new TextEncoder().encode(key) : key;
  return Array.from(bytes, (byte) =>
    byte >= 0x20 && byte < 0x7f && byte !== 0x5c
      ? String.fromCharCode(byte)
      : `\\x${byte.toString(16).padStart(2, '0')}`,
  ).join('');
}

/** Reverses `keyText` for text with `\xNN` escapes. Gives undefined if `keyText` would never write this text. */
export function escapedKeyBytes(text: string): Uint8Array | undefined {
  const escape = /\\x([\da-f]{2})/gi;
  const bytes = Uint8Array.from(
    text.replace(escape, (_, hex: string) => String.fromCharCode(parseInt(hex, 16))),
    (character) => character.charCodeAt(0),
  );
  const typed = text.replace(escape, (found) => found.toLowerCase());
  return escape.test(text) && keyText(bytes) === typed ? bytes : undefined;
}
