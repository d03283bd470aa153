const CR = 13;
const LF = 10;
const MINUS = 45;
const ZERO = 48;

/** Bytes that are not RESP. Nothing after them can be trusted, so their connection must close. */
export class ProtocolError extends Error {
  override readonly name = 'ProtocolError';
}

// These are the kinds of value that a type byte can announce. 0 means that the byte is not a RESP type.
const LINE = 1;
const STRING = 2;
const LIST = 3;
const MAP = 4;
const ATTRIBUTES = 5;
const KINDS = new Uint8Array(256);
for (const [types, kind] of Object.entries({
  '+-:_#,(': LINE,
  '$!=': STRING,
  '*~>': LIST,
  '%': MAP,
  '|': ATTRIBUTES,
})) {
  for (const type of types) KINDS[type.charCodeAt(0)] = kind;
}

/**
 * Finds where each RESP2 or RESP3 reply ends, in bytes that arrive in any pieces. It only counts the values still to
 * come, so nesting costs no memory, and it jumps over the contents of strings.
 */
export class FrameScanner {
  /** How many values of this frame are still to come. */
  #values = 1;
  /** The kind of the value whose first line is being read, or 0 between lines. */
  #kind = 0;
  /** The length or count read so far from that line; -1 for a null. */
  #size = 0;
  /** The bytes left of a string and its line end. */
  #skip = 0;

  /** A lower bound on the bytes that the frame still lacks. */
  get missingBytes(): number {
    return this.#skip;
  }

  /** Returns the offset just after the frame's last byte, or -1 if the frame goes on past `end`. */
  scan(bytes: Uint8Array, at: number, end: number): number {
    let values = this.#values;
    let kind = this.#kind;
    let size = this.#size;
    at += this.#skip;
    while (at < end && (values > 0 || kind !== 0)) {
      if (kind === 0) {
        kind = KINDS[bytes[at++]!]!;
        if (kind === 0) throw new ProtocolError(`a reply cannot begin with byte ${bytes[at - 1]}`);
        values--;
        size = 0;
      }
      for (; at < end && bytes[at] !== LF; at++) {
        if (kind === LINE) continue;
        const byte = bytes[at]!;
        if (byte >= ZERO && byte <= ZERO + 9) size = size < 0 ? size : size * 10 + byte - ZERO;
        else if (byte === MINUS && size === 0) size = -1;
        else if (byte !== CR) throw new ProtocolError('the length of a reply is not a number');
      }
      if (at === end) break;
      at++;
      if (kind === STRING) at += size < 0 ? 0 : size + 2;
      else if (size > 0) values += kind === LIST ? size : 2 * size;
      // Attributes describe the value that follows them.
      if (kind === ATTRIBUTES) values++;
      kind = 0;
    }
    const isWhole = values === 0 && kind === 0 && at <= end;
    this.#values = isWhole ? 1 : values;
    this.#kind = kind;
    this.#size = size;
    this.#skip = at > end ? at - end : 0;
    return isWhole ? at : -1;
  }
}
