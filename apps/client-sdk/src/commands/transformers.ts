// ioredis has setters for its transformers and no getters, and runs them only in its `Command` objects. One of those for
// each call doubles the processor time of an HSET, and its transformer for HGETALL adds a third to that of a large hash.
// So the SDK has its own forms of ioredis's transformers, and listens to the setters for the application's.
import { isDeepStrictEqual } from 'node:util';
import { Command as IoredisCommand } from 'ioredis';
import type { Command } from '@slotwise/resp';
import { type Call, ignore } from '@slotwise/router';

type Transformer<T> = (value: T) => T;

/** A transformer that was set before this module loaded is found by giving this many calls of a command to ioredis. */
const COMPARED_CALLS = 100;

const copyOf = <T>(value: T): T => (Array.isArray(value) ? (value.map(copyOf) as T) : value);

/** The transformers of one kind by a command's spelling, with null for none. */
class Transformers<T> {
  /** An object is looked up faster than a Map. */
  readonly table = Object.create(null) as Record<string, Transformer<T> | null | undefined>;

  constructor(
    private readonly own: Map<string, Transformer<T>>,
    /** Runs ioredis's transformer. No command has the empty name, so that gives a value as ioredis gives any other. */
    private readonly askIoredis: (spelling: string, value: T) => T,
  ) {}

  of({ spelling }: Command): Transformer<T> | null {
    const known = this.table[spelling];
    return known === undefined ? (this.table[spelling] = this.#comparing(spelling)) : known;
  }

  #comparing(spelling: string): Transformer<T> {
    const ours = this.own.get(spelling) ?? null;
    const theirs = (value: T) => this.askIoredis(spelling, value);
    let calls = 0;
    const compare = (value: T) => {
      const expected = this.askIoredis('', copyOf(ours ? ours(value) : value));
      const given = theirs(value);
      if (this.table[spelling] !== compare) return given;
      if (!isDeepStrictEqual(given, expected)) this.table[spelling] = theirs;
      else if (++calls === COMPARED_CALLS) this.table[spelling] = ours;
      return given;
    };
    return compare;
  }
}

/** Has ioredis run its transformer for the command, and turn the arguments into text and Buffers. */
export function convertArguments(spelling: string, flat: unknown[]): unknown[] {
  const { args, promise, resolve } = new IoredisCommand(spelling, [flat as string[]]);
  if (resolve !== undefined) return args;
  promise.catch(ignore);
  throw new TypeError('An argument cannot be turned into text, or its transformer has failed.');
}

/** Makes the transformer that spreads an object or a Map, if that is the last argument and has this place. */
const pairsAt = (place: number) => (args: unknown[]) => {
  const pairs = args[place];
  if (args.length !== place + 1 || typeof pairs !== 'object' || pairs === null) return args;
  const flat = args.slice(0, place);
  if (pairs instanceof Map) for (const [name, value] of pairs) flat.push(name, value);
  else for (const name of Object.keys(pairs)) flat.push(name, pairs[name as keyof object]);
  return flat;
};

function toObject(reply: unknown): unknown {
  if (!Array.isArray(reply)) return reply;
  const fields: Record<string, unknown> = {};
  for (let i = 0; i < reply.length; i += 2) {
    const field = String(reply[i]);
    const value: unknown = reply[i + 1];
    if (field !== '__proto__') fields[field] = value;
    else Object.defineProperty(fields, field, { value, configurable: true, enumerable: true, writable: true });
  }
  return fields;
}

export const argumentTransformers = new Transformers(
  new Map(Object.entries({ mset: pairsAt(0), msetnx: pairsAt(0), hset: pairsAt(1), hmset: pairsAt(1) })),
  convertArguments,
);

/** Its name is set afterwards, so that no argument transformer runs. */
const carrier = new IoredisCommand('');

function convertReply(name: string, reply: unknown): unknown {
  try {
    return Object.assign(carrier, { name }).transformReply(reply as Buffer);
  } catch (error) {
    return error instanceof Error ? error : new Error(String(error));
  }
}

const replyTransformers = new Transformers(new Map([['hgetall', toObject]]), convertReply);

export const replyTransformerOf = (command: Command): Call['transformReply'] =>
  replyTransformers.of(command) ?? undefined;

const setArgumentTransformer = IoredisCommand.setArgumentTransformer.bind(IoredisCommand);
IoredisCommand.setArgumentTransformer = (name, transformer) => {
  setArgumentTransformer(name, transformer);
  argumentTransformers.table[name] = transformer ?? null;
};

const setReplyTransformer = IoredisCommand.setReplyTransformer.bind(IoredisCommand);
IoredisCommand.setReplyTransformer = (name, transformer) => {
  setReplyTransformer(name, transformer);
  replyTransformers.table[name] = (reply) => convertReply(name, reply);
};
