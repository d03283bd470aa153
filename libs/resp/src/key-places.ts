import { getKeyIndexes } from '@ioredis/commands';
import { type Argument, wordAt } from './argument.ts';
import { isKnown } from './command.ts';

/** Where a command's keys are, counted from 1 as in COMMAND INFO. A negative `last` counts from the end. */
export interface KeySpec {
  first: number;
  last: number;
  step: number;
}

type KeyFinder = (args: Argument[]) => number[];

function placesInRange(args: Argument[], { first, last, step }: KeySpec): number[] {
  const end = last < 0 ? args.length + 1 + last : Math.min(last, args.length);
  const places: number[] = [];
  for (let place = first - 1; place < end; place += step) places.push(place);
  return places;
}

const inRange =
  (first: number, last: number, step = 1): KeyFinder =>
  (args) =>
    placesInRange(args, { first, last, step });

/**
 * Finds keys that follow their count, as in EVAL. A count above the number of arguments finds none, since the server
 * will refuse it.
 */
const countedAt =
  (countAt: number, step = 1): KeyFinder =>
  (args) => {
    const count = Number(String(args[countAt]));
    return count <= args.length
      ? placesInRange(args, { first: countAt + 2, last: countAt + 1 + count * step, step })
      : [];
  };

const destinationAndCounted: KeyFinder = (args) => [0, ...countedAt(1)(args)];

/** Redis takes any number of STORE and STOREDIST options, and writes only the last. */
const geoKeys =
  (optionsAt: number): KeyFinder =>
  (args) => {
    let store: number | undefined;
    for (let i = optionsAt; i < args.length - 1; i++) if (/^store(dist)?$/.test(wordAt(args, i))) store = ++i;
    return store === undefined ? [0] : [0, store];
  };

/** Reads the options of XREAD and XREADGROUP, which come in any order. A group may well be named "streams". */
export function readStreamOptions(args: Argument[]): { keyPlaces: number[]; timeoutPlace?: number } {
  let timeoutPlace: number | undefined;
  let i = 0;
  for (; i < args.length && wordAt(args, i) !== 'streams'; i++) {
    if (wordAt(args, i) === 'block') timeoutPlace = ++i;
    else if (wordAt(args, i) === 'group') i += 2;
  }
  const last = i + 1 + Math.floor((args.length - i - 1) / 2);
  return { keyPlaces: placesInRange(args, { first: i + 2, last, step: 1 }), timeoutPlace };
}

/** Finds where SORT's keys are, and the patterns by which BY and GET make it read other keys. */
export function readSortOptions(args: Argument[]): { keyPlaces: number[]; patternPlaces: number[] } {
  let store: number | undefined;
  const patternPlaces: number[] = [];
  for (let i = 1; i < args.length - 1; i++) {
    const word = wordAt(args, i);
    if (word === 'limit') i += 2;
    else if (word === 'store') store = ++i;
    else if ((word === 'by' || word === 'get') && args[++i]!.includes('*')) patternPlaces.push(i);
  }
  return { keyPlaces: store === undefined ? [0] : [0, store], patternPlaces };
}

const FINDERS_BY_NAMES: Record<string, KeyFinder> = {
  'eval evalsha eval_ro evalsha_ro fcall fcall_ro blmpop bzmpop': countedAt(1),
  'lmpop zmpop sintercard sdiffcard sunioncard zunion zinter zintercard zdiff': countedAt(0),
  'zunionstore zinterstore zdiffstore': destinationAndCounted,
  msetex: countedAt(0, 2),
  georadius: geoKeys(5),
  georadiusbymember: geoKeys(4),
  'sort sort_ro': (args) => readSortOptions(args).keyPlaces,
  'xread xreadgroup': (args) => readStreamOptions(args).keyPlaces,
  // Some versions of these modules declare only the first of a command's keys, so COMMAND INFO is not trusted.
  'json.mget': inRange(1, -2),
  'json.mset ts.madd': inRange(1, -1, 3),
  'cms.merge tdigest.merge': destinationAndCounted,
  'ts.createrule ts.deleterule': inRange(1, 2),
};

const finders = new Map(
  Object.entries(FINDERS_BY_NAMES).flatMap(([names, find]) => names.split(' ').map((name) => [name, find] as const)),
);

/** Whether a command's key positions depend on its arguments, and so are not in a fixed table. */
export const hasKeyFinder = (name: string): boolean => finders.has(name);

const SAMPLE_ARGUMENTS = Array.from({ length: 8 }, () => '1');

/** Whether a command's first argument is its only key, whatever follows it. */
export const hasOnlyFirstKey = (name: string): boolean =>
  !finders.has(name) && String(keyPlaces(name, SAMPLE_ARGUMENTS)) === '0';

/**
 * Returns the indexes of a command's keys among its arguments. `declared` comes from COMMAND INFO, for a command that
 * ioredis does not know. The list may be empty for malformed arguments, which the server will refuse.
 */
export function keyPlaces(name: string, args: Argument[], declared?: KeySpec): number[] {
  if (args.length === 0) return [];
  const find = finders.get(name);
  if (find) return find(args);
  if (declared) return placesInRange(args, declared);
  const places = isKnown(name) ? getKeyIndexes(name, args) : [];
  return places.at(-1)! < args.length ? places : places.filter((place) => place < args.length);
}
