/** Key names as one MessagePack array of strings: a script takes thousands of them as a single cheap argument. */
export function packKeys(keys: readonly Buffer[]): Buffer {
  let size = 5;
  for (const key of keys) size += key.length + (key.length < 256 ? 2 : 5);
  const packed = Buffer.allocUnsafeSlow(size);
  packed[0] = 0xdd;
  let at = packed.writeUInt32BE(keys.length, 1);
  for (const key of keys) {
    const short = key.length < 256;
    packed[at++] = short ? 0xd9 : 0xdb;
    at = short ? packed.writeUInt8(key.length, at) : packed.writeUInt32BE(key.length, at);
    packed.set(key, at);
    at += key.length;
  }
  return packed;
}

/** A key as a string with one character a byte, for use in a Set or Map. */
export const nameOf = (key: Buffer): string => key.toString('latin1');
export const keyOf = (name: string): Buffer => Buffer.from(name, 'latin1');
