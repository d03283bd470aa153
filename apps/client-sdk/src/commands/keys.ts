import { getKeyIndexes } from '@ioredis/commands';
import { RESERVED_PREFIX } from '@slotwise/protocol/wire';
import type { Argument } from '../connections/call.ts';
import { isKnown } from '../connections/command.ts';
import { ClientError } from '../errors.ts';
import { wordAt } from './arguments.ts';
import { unsupported } from './refused.ts';

/** Where a command's keys are, counted from 1 as in COMMAND INFO. */
export interface KeySpec {
  first: number;
  last: number;
  step: number;
}

/** Where the count of keys stands, for the commands that give one. */
const COUNT_AT = new Map([
  ...'eval evalsha eval_ro evalsha_ro fcall fcall_ro blmpop bzmpop zunionstore zinterstore zdiffstore'
    .split(' ')
    .map((name) => [name, 1] as const),
  ...'lmpop zmpop sintercard sdiffcard sunioncard zunion zinter zintercard zdiff msetex'
    .split(' ')
    .map((name) => [name, 0] as const),
]);

const RESERVED_START = RESERVED_PREFIX.charCodeAt(0);

export function isReserved(key: Argument): boolean {
  if (typeof key === 'string') return key.charCodeAt(0) === RESERVED_START && key.startsWith(RESERVED_PREFIX);
  return key[0] === RESERVED_START && key.toString('latin1', 0, RESERVED_PREFIX.length) === RESERVED_PREFIX;
}

export const reservedError = () =>
  new ClientError('reserved-key', `Keys and channels that start with "${RESERVED_PREFIX}" belong to Slotwise.`);

/** The key as it is stored. */
export function fullKey(prefix: string, key: Argument): Argument {
  if (prefix !== '') key = typeof key === 'string' ? prefix + key : Buffer.concat([Buffer.from(prefix), key]);
  if (isReserved(key)) throw reservedError();
  return key;
}

/** The places of a command's keys among its arguments. None if they are so malformed that the server will refuse. */
export function keyPlaces(name: string, args: Argument[], learned?: KeySpec): number[] {
  if (learned) {
    const last = learned.last < 0 ? args.length + 1 + learned.last : Math.min(learned.last, args.length);
    const count = Math.max(0, Math.floor((last - learned.first) / learned.step) + 1);
    return Array.from({ length: count }, (_, index) => learned.first - 1 + index * learned.step);
  }
  if (args.length === 0 || !isKnown(name)) return [];
  if (name === 'sort' || name === 'sort_ro') return sortKeyPlaces(args);
  const countAt = COUNT_AT.get(name);
  const places = countAt === undefined ? getKeyIndexes(name, args) : countedKeyPlaces(name, args, countAt);
  return places.at(-1)! < args.length ? places : places.filter((place) => place < args.length);
}

/** `getKeyIndexes` would build as many places as the count claims, and overflow the stack on a long list. */
function countedKeyPlaces(name: string, args: Argument[], countAt: number): number[] {
  const count = Number(String(args[countAt]));
  if (count > args.length) return [];
  const places = name.endsWith('store') ? [0] : [];
  for (let index = 0; index < count; index++) places.push(countAt + 1 + index * (name === 'msetex' ? 2 : 1));
  return places;
}

function sortKeyPlaces(args: Argument[]): number[] {
  let store: number | undefined;
  for (let i = 1; i < args.length - 1; i++) {
    const word = wordAt(args, i);
    if (word === 'limit') i += 2;
    else if (word === 'store') store = ++i;
    else if ((word === 'by' || word === 'get') && args[++i]!.includes('*')) {
      throw unsupported('sort with a key pattern', 'the keys may be on other nodes. Sort, then mget() the results');
    }
  }
  return store === undefined ? [0] : [0, store];
}

export function crossSlotError(what: string, slots: number[]): ClientError {
  const other = slots.find((slot) => slot !== slots[0]);
  return new ClientError(
    'cross-slot',
    `CROSSSLOT Keys in request don't hash to the same slot: ${what} names slots ${slots[0]} and ${other}. ` +
      'Give keys that are used together the same hash tag, as in {user:1}:cart and {user:1}:orders; ' +
      'only the part in braces then picks the slot.',
    { slot: slots[0] },
  );
}

export const isOneSlot = (slots: number[]): boolean => slots.every((slot) => slot === slots[0]);
