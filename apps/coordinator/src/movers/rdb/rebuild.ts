import { keyText } from '@slotwise/protocol/wire';
import type { Word } from '@slotwise/resp';
import { SET_HISTORY } from '../copy/eviction-history.ts';
import type { CommandSink, KeyHead } from './command-sink.ts';
import { UnsupportedValueError } from './errors.ts';
import { hasFieldExpiries, hasType, openPayload, payloadOf, TYPE } from './format.ts';
import { intsetElements, listpackElements } from './packed.ts';
import { finish, RdbReader, type Resumable } from './reader.ts';
import { rebuildStream } from './rebuild-stream.ts';

/** One command holds at most about this much, so that the target goes on answering its clients. */
const PIECE = { elements: 500, bytes: 64 * 1024 };
/** A list's node is a listpack, or one large element by itself. */
const PLAIN_NODE = 1;
/** A key that lost its first pieces to eviction would pass for the whole key. */
const DROP_IF_PARTIAL = `if redis.call(ARGV[1], KEYS[1]) ~= tonumber(ARGV[2]) then redis.call('UNLINK', KEYS[1]) end`;

interface Rebuilt {
  /** The command that gives the key's length, and what it must answer. */
  length: [command: string, value: number];
  groups: number;
  /** The earliest expiry of a hash's fields, or Infinity. */
  fieldExpiry: number;
}

/** The one command that makes a key from its value's own bytes. The target must have its type. */
export function restoreCommand({ key, type, expiry, history }: KeyHead, value: Buffer, version: number): Word[] {
  const words: Word[] = ['RESTORE', key, expiry ?? 0, payloadOf(type, value, version), 'REPLACE', 'ABSTTL'];
  return history ? words.concat(history) : words;
}

/** Makes a key from a DUMP payload that the target would refuse for its version or its type. */
export function convertPayload(head: Omit<KeyHead, 'type'>, payload: Buffer, sink: CommandSink): void {
  const { type, value, version } = openPayload(payload);
  if (!hasType(version, type)) {
    throw new UnsupportedValueError(`The key ${keyText(head.key)} has an encoding that its target does not read.`);
  }
  if (hasType(sink.version, type)) return sink.add(restoreCommand({ ...head, type }, value, sink.version));
  sink.add(['UNLINK', head.key]);
  finish(rebuildKey(new RdbReader(value), { ...head, type }, sink));
}

/** Makes a key that its target does not have yet by ordinary commands, a piece at a time. No module's type can be. */
export function* rebuildKey(reader: RdbReader, head: KeyHead, sink: CommandSink, mayEvict = false): Resumable<Rebuilt> {
  const { key, type, expiry } = head;
  let rebuilt: Rebuilt;
  if (type === TYPE.stream || type === TYPE.streamWithActiveTimes) {
    const { length, groups } = yield* rebuildStream(reader, head, sink);
    rebuilt = { length: ['XLEN', length], groups, fieldExpiry: Infinity };
  } else {
    const pieces = new Pieces(head, sink);
    rebuilt = {
      length: [yield* readElements(reader, type, pieces), pieces.end()],
      groups: 0,
      fieldExpiry: pieces.fieldExpiry,
    };
  }
  if (expiry !== undefined) sink.add(['PEXPIREAT', key, expiry]);
  if (mayEvict) sink.add(['EVAL', DROP_IF_PARTIAL, 1, key, ...rebuilt.length]);
  // This comes last, since Redis 7.0 counts each of the commands above as a use of the key.
  setHistory(head, sink);
  return rebuilt;
}

function setHistory({ key, history }: KeyHead, sink: CommandSink): void {
  if (history) sink.add(['EVAL', SET_HISTORY, 1, key, ...history]);
}

/** Gathers a key's elements into commands. */
class Pieces {
  fieldExpiry = Infinity;
  #length = 0;
  #words: Word[] = [];
  #elements = 0;
  #bytes = 0;
  #isFirst = true;
  readonly #fieldExpiries: Word[][] = [];

  constructor(
    private readonly head: KeyHead,
    private readonly sink: CommandSink,
  ) {}

  add(command: string, first: Word, second?: Word): void {
    if (this.#elements === PIECE.elements || this.#bytes >= PIECE.bytes) this.#flush();
    if (this.#elements++ === 0) this.#words = [command, this.head.key];
    this.#words.push(first);
    if (second !== undefined) this.#words.push(second);
    this.#bytes += (typeof first === 'object' ? first.length : 0) + (typeof second === 'object' ? second.length : 0);
    this.#length++;
  }

  addField(field: Word, value: Word, expiry: number | undefined): void {
    const { key } = this.head;
    this.add('HSET', field, value);
    if (expiry === undefined) return;
    if (!hasFieldExpiries(this.sink.version)) {
      throw new UnsupportedValueError(`The hash ${keyText(key)} has field expiries, which its target cannot hold.`);
    }
    this.fieldExpiry = Math.min(this.fieldExpiry, expiry);
    this.#fieldExpiries.push(['HPEXPIREAT', key, expiry, 'FIELDS', 1, field]);
  }

  append(text: Buffer): void {
    this.#words = [this.#isFirst ? 'SET' : 'APPEND', this.head.key, text];
    this.#length += text.length;
    this.#flush();
  }

  /** Gives the length of the key. */
  end(): number {
    if (this.#elements > 0) this.#flush();
    return this.#length;
  }

  #flush(): void {
    this.sink.add(this.#words);
    // The history is set while the key is still small. From Redis 7.2 on, our later writes leave it alone.
    if (this.#isFirst) setHistory(this.head, this.sink);
    for (const words of this.#fieldExpiries.splice(0)) this.sink.add(words);
    this.#isFirst = false;
    this.#elements = this.#bytes = 0;
  }
}

const scoreText = (score: number) => (Object.is(score, -0) ? '-0' : String(score).replace('Infinity', 'inf'));

/** Hands a value's elements to `pieces`, and gives the command that counts them. */
function* readElements(reader: RdbReader, type: number, pieces: Pieces): Resumable<string> {
  const string = () => reader.string();
  const packed = function* (width: number, add: (...elements: Word[]) => void) {
    const bytes = yield* reader.once(string);
    const elements = type === TYPE.intset ? intsetElements(bytes) : listpackElements(bytes);
    for (let at = 0; at + width <= elements.length; at += width) add(...elements.slice(at, at + width));
  };
  switch (type) {
    case TYPE.string:
      yield* readText(reader, pieces);
      return 'STRLEN';
    case TYPE.list:
      yield* reader.counted(() => {
        const [kind, node] = [reader.length(), string()];
        for (const element of kind === PLAIN_NODE ? [node] : listpackElements(node)) pieces.add('RPUSH', element);
      });
      return 'LLEN';
    case TYPE.set:
      yield* reader.counted(() => pieces.add('SADD', string()));
      return 'SCARD';
    case TYPE.intset:
    case TYPE.packedSet:
      yield* packed(1, (member) => pieces.add('SADD', member));
      return 'SCARD';
    case TYPE.zset:
      yield* reader.counted(() => {
        const member = string();
        pieces.add('ZADD', scoreText(reader.bytes.readDoubleLE(reader.advance(8))), member);
      });
      return 'ZCARD';
    case TYPE.packedZset:
      yield* packed(2, (member, score) => pieces.add('ZADD', score, member));
      return 'ZCARD';
    case TYPE.hash:
      yield* reader.counted(() => pieces.add('HSET', string(), string()));
      return 'HLEN';
    case TYPE.packedHash:
      yield* packed(2, (field, value) => pieces.add('HSET', field, value));
      return 'HLEN';
    case TYPE.valkeyExpiringHash:
      yield* reader.counted(() => {
        const [field, value, expiry] = [string(), string(), Number(reader.time())];
        pieces.addField(field, value, expiry < 0 ? undefined : expiry);
      });
      return 'HLEN';
    case TYPE.redisExpiringHash: {
      // Each expiry is stored as one more than its distance from the earliest, which leaves 0 for none.
      const earliest = Number(yield* reader.once(() => reader.time()));
      yield* reader.counted(() => {
        const distance = reader.length();
        pieces.addField(string(), string(), distance === 0 ? undefined : earliest + distance - 1);
      });
      return 'HLEN';
    }
    case TYPE.redisPackedExpiringHash:
      reader.at += 8;
      yield* packed(3, (field, value, expiry) => pieces.addField(field, value, Number(expiry) || undefined));
      return 'HLEN';
    default:
      throw new Error(`A value of type ${type} cannot be taken apart.`);
  }
}

/** A string that is stored plainly is passed on as it arrives, and so is never held whole. */
function* readText(reader: RdbReader, pieces: Pieces): Resumable {
  const start = yield* reader.once(() => (reader.hasPlainString() ? reader.length() : reader.string()));
  const from = typeof start === 'number' ? reader : new RdbReader(start);
  let left = typeof start === 'number' ? start : start.length;
  yield* from.repeat(Math.ceil(left / PIECE.bytes) || 1, () => {
    const text = from.raw(Math.min(left, PIECE.bytes));
    left -= text.length;
    pieces.append(text);
  });
}
