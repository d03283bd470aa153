import { Command as IoredisCommand } from 'ioredis';
import type { Argument, Command } from '@slotwise/resp';
import { argumentTransformerOf } from './transformers.ts';

/** Applies ioredis's argument conventions. It may change `given` in place. */
export function argumentsOf(command: Command, given: unknown[]): Argument[] {
  const transform = argumentTransformerOf(command);
  if (transform !== undefined) return stringify(transform(flatten(command, given)));
  for (let i = 0; i < given.length; i++) {
    const arg = given[i];
    if (typeof arg === 'string') continue;
    if (Number.isSafeInteger(arg)) given[i] = String(arg);
    else return stringify(flatten(command, given));
  }
  return given as Argument[];
}

/** node-redis gives SET's options as an object, such as `{ EX: 60, NX: true }`, and connect-redis calls us that way. */
function setOptionsOf(options: object): unknown[] {
  const given = Object.entries(options).filter(([, value]) => value !== undefined && value !== false);
  return given.flatMap(([name, value]): unknown[] => (value === true ? [name] : [name, value]));
}

function flatten(command: Command, given: unknown[]): unknown[] {
  if (command.name === 'set' && given.length === 3 && given[2]?.constructor === Object) {
    given.splice(2, 1, ...setOptionsOf(given[2]));
  }
  return given.some(Array.isArray) ? ([] as unknown[]).concat(...chunksOf(given)) : given;
}

function stringify(flat: unknown[]): Argument[] {
  // `findIndex` visits the holes of a sparse array, which `every` would skip.
  if (flat.findIndex((arg) => typeof arg !== 'string') < 0) return flat as string[];
  const isSimple =
    flat.findIndex((arg) => typeof arg !== 'string' && !Buffer.isBuffer(arg) && !Number.isSafeInteger(arg)) < 0;
  const args = isSimple ? flat : stringifyAsIoredis(flat);
  // A call may leave later, or twice, and the caller is free to reuse its Buffer meanwhile.
  return args.map((arg) => (Buffer.isBuffer(arg) ? Buffer.from(arg) : String(arg)));
}

/** `concat` is several times faster than `flat`, but takes a bounded number of arguments. */
const chunksOf = (given: unknown[]): unknown[] => (given.length < 1000 ? given : [given.flat()]);

function stringifyAsIoredis(flat: unknown[]): unknown[] {
  const converted = new IoredisCommand('', [flat as string[]]);
  // ioredis rejects this promise if an argument cannot become text. Our own `String` call throws for that argument.
  converted.promise.catch(() => {});
  return converted.args;
}
