// Redis's CRC-64 (Jones polynomial, reflected, starting from zero), which ends every snapshot and DUMP payload. It runs
// over a whole snapshot, so it takes eight bytes a step and keeps each number as two 32-bit halves in place of a BigInt.

const POLYNOMIAL = 0x95ac9329ac4bc9b5n;

/** For each of eight positions and each byte, the low half and then the high half of its contribution. */
const TABLE = new Int32Array(8 * 256 * 2);
for (let byte = 0; byte < 256; byte++) {
  let crc = BigInt(byte);
  for (let bit = 0; bit < 8; bit++) crc = (crc >> 1n) ^ (crc & 1n ? POLYNOMIAL : 0n);
  TABLE[2 * byte] = Number(crc & 0xffffffffn);
  TABLE[2 * byte + 1] = Number(crc >> 32n);
}
for (let at = 512; at < TABLE.length; at += 2) {
  const [low, high] = [TABLE[at - 512]!, TABLE[at - 511]!];
  TABLE[at] = TABLE[2 * (low & 0xff)]! ^ ((low >>> 8) | (high << 24));
  TABLE[at + 1] = TABLE[2 * (low & 0xff) + 1]! ^ (high >>> 8);
}

export class Crc64 {
  #low = 0;
  #high = 0;

  update(bytes: Buffer, at: number, end: number): this {
    const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
    const table = TABLE;
    let low = this.#low;
    let high = this.#high;
    for (; at + 8 <= end; at += 8) {
      const x = low ^ view.getInt32(at, true);
      const y = high ^ view.getInt32(at + 4, true);
      const a = 3584 + ((x << 1) & 510);
      const b = 3072 + ((x >>> 7) & 510);
      const c = 2560 + ((x >>> 15) & 510);
      const d = 2048 + ((x >>> 23) & 510);
      const e = 1536 + ((y << 1) & 510);
      const f = 1024 + ((y >>> 7) & 510);
      const g = 512 + ((y >>> 15) & 510);
      const h = (y >>> 23) & 510;
      low = table[a]! ^ table[b]! ^ table[c]! ^ table[d]! ^ table[e]! ^ table[f]! ^ table[g]! ^ table[h]!;
      high = table[a + 1]! ^ table[b + 1]! ^ table[c + 1]! ^ table[d + 1]!;
      high ^= table[e + 1]! ^ table[f + 1]! ^ table[g + 1]! ^ table[h + 1]!;
    }
    for (; at < end; at++) {
      const index = 2 * ((low ^ bytes[at]!) & 0xff);
      low = table[index]! ^ ((low >>> 8) | (high << 24));
      high = table[index + 1]! ^ (high >>> 8);
    }
    this.#low = low;
    this.#high = high;
    return this;
  }

  /** Writes the checksum as Redis stores it. */
  writeTo(bytes: Buffer, at: number): Buffer {
    bytes.writeInt32LE(this.#high, bytes.writeInt32LE(this.#low, at));
    return bytes;
  }
}
