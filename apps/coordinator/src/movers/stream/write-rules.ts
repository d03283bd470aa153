// What the replay must know of the commands in a replication stream. Scripts come as their effects, expiries are
// absolute, and whatever is random or blocks has been rewritten by the source.
import { type Argument, readSortOptions, wordAt } from '@slotwise/resp';

const named = (names: string) => new Set(names.split(' '));

export const bytesOf = (arg: Argument): Buffer => (typeof arg === 'string' ? Buffer.from(arg, 'latin1') : arg);

/** These change no key. A transaction needs no care, since no client sees a target's copy before it is complete. */
export const KEYLESS = named('ping multi exec publish spublish replconf function script');
export const FLUSHES = named('flushall flushdb swapdb');
export const DELETIONS = named('del unlink');

/** Commands that do the same when sent a key at a time: the name to send, and how many arguments belong to each key. */
export const SEPARABLE = new Map<string, [name: string, width: number]>([
  ['del', ['del', 1]],
  ['unlink', ['unlink', 1]],
  ['mset', ['mset', 2]],
  ['msetnx', ['mset', 2]],
]);

/** These give their last key a whole value, with whatever expiries and consumer groups it has. */
export const CARRY_VALUES = named('rename renamenx copy move restore');

/** Whether a command may change a hash's fields, or pass them on. */
export const mayUseFields = (name: string): boolean => name.startsWith('h') || CARRY_VALUES.has(name);

const WRITE_FIRST_KEY = named(
  'sunionstore sinterstore sdiffstore zunionstore zinterstore zdiffstore zrangestore geosearchstore bitop pfmerge',
);
const WRITE_LAST_KEY = named('copy sort georadius georadiusbymember');
const MOVE_AN_ELEMENT = named('lmove rpoplpush smove');

/** Which of a command's keys is the only one whose outcome depends on the others, if it has such a one. */
export const destinationOf = (name: string, keys: number): number | undefined =>
  WRITE_FIRST_KEY.has(name) ? 0 : WRITE_LAST_KEY.has(name) || MOVE_AN_ELEMENT.has(name) ? keys - 1 : undefined;

/** Whether a command is known to leave the key at this position among its keys as it is. */
export const onlyReads = (name: string, position: number, keys: number): boolean =>
  WRITE_FIRST_KEY.has(name) ? position > 0 : WRITE_LAST_KEY.has(name) && position < keys - 1;

/** Whether the outcome is the same whatever the keys held before. */
export const overwrites = (name: string, args: Argument[]): boolean =>
  SEPARABLE.has(name) || (name === 'set' && (args.length === 2 || (args.length === 4 && wordAt(args, 2) === 'pxat')));

/** The database that a MOVE or a COPY names for the key that it makes, if it names one. */
export function databaseNamedIn(name: string, args: Argument[]): number | undefined {
  if (name === 'move') return Number(String(args[1]));
  const option = name === 'copy' ? args.findLastIndex((_, at) => at > 1 && wordAt(args, at) === 'db') : -1;
  return option < 0 ? undefined : Number(String(args[option + 1]));
}

/** Whether a command's outcome rests on more than the keys that it names, or on a payload that a target may refuse. */
export const cannotBeReplayed = (name: string, args: Argument[]): boolean =>
  name === 'restore' ||
  databaseNamedIn(name, args) !== undefined ||
  (name === 'sort' && readSortOptions(args).patternPlaces.length > 0);

/** The earliest time among the words that follow PXAT. A value that looks like that only makes the replay more careful. */
function timeAfterPxat(args: Argument[]): number {
  const times = args.filter((_, at) => args[at - 1]?.length === 4 && wordAt(args, at - 1) === 'pxat');
  return times.reduce((earliest, time) => Math.min(earliest, Number(String(time)) || Infinity), Infinity);
}

/** The expiry that a command gives its keys, or Infinity. */
export function keyExpiryIn(name: string, args: Argument[]): number {
  if (name === 'pexpireat') return Number(args[1]);
  return (name === 'set' && args.length > 3) || name === 'msetex' ? timeAfterPxat(args) : Infinity;
}

/** The expiry that a command gives some fields of its hash, or Infinity. */
export function fieldExpiryIn(name: string, args: Argument[]): number {
  if (name === 'hpexpireat') return Number(args[1]);
  return name === 'hsetex' || name === 'hgetex' ? timeAfterPxat(args) : Infinity;
}

/** A source makes an approximate trim exact but keeps its LIMIT, which only a real replica may then be sent. */
export function withoutTrimLimit(name: string, args: Argument[]): Argument[] {
  if (name !== 'xadd' && name !== 'xtrim') return args;
  for (let at = 1; at < args.length;) {
    const word = wordAt(args, at);
    if (word === 'limit') return args.toSpliced(at, 2);
    if (/^[\d*]/.test(word)) break;
    at += word === 'maxlen' || word === 'minid' ? (wordAt(args, at + 1) === '=' ? 3 : 2) : 1;
  }
  return args;
}
