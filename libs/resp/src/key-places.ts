import { getKeyIndexes } from '@ioredis/commands';
import { type Argument, wordAt } from './argument.ts';
import { isKnown } from './command.ts';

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

/** The places of a command's keys among its arguments. None if they are so malformed that the server will refuse. */
export function keyPlaces(name: string, args: Argument[], learned?: KeySpec): number[] {
  if (learned) {
    const last = learned.last < 0 ? args.length + 1 + learned.last : Math.min(learned.last, args.length);
    const count = Math.max(0, Math.floor((last - learned.first) / learned.step) + 1);
    return Array.from({ length: count }, (_, index) => learned.first - 1 + index * learned.step);
  }
  if (args.length === 0 || !isKnown(name)) return [];
  if (name === 'sort' || name === 'sort_ro') return readSortOptions(args).keyPlaces;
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

/** Where SORT's keys are, and whether BY or GET makes it read other keys by a pattern. */
export function readSortOptions(args: Argument[]): { keyPlaces: number[]; hasPattern: boolean } {
  let store: number | undefined;
  let hasPattern = false;
  for (let i = 1; i < args.length - 1; i++) {
    const word = wordAt(args, i);
    if (word === 'limit') i += 2;
    else if (word === 'store') store = ++i;
    else if ((word === 'by' || word === 'get') && args[++i]!.includes('*')) hasPattern = true;
  }
  return { keyPlaces: store === undefined ? [0] : [0, store], hasPattern };
}
