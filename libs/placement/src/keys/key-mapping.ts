import { PlacementError } from '../errors.ts';
import { SLOT_COUNT } from '../table/slot-table.ts';
import { resolveTwemproxy, type TwemproxyMapping, type TwemproxyMappingInput } from '../twemproxy/mapping.ts';
import { type KeyGroups, type KeyGroupsInput, resolveGroups } from './groups.ts';
import { compareText, splitsFromSample } from './lexical.ts';
import { MAX_WIDTH } from './numeric.ts';
import { resolveSpread, type Spread, type SpreadInput } from './spread.ts';

type OrderedMapping = { type: 'numeric'; width: number } | { type: 'lexical'; splits: string[] };

/**
 * How a key becomes a slot. In a database that spreads any keys, a group wins over a hash tag and over the rule of the
 * type, and a key that has no tag and matches no pattern stays at home.
 */
export type KeyMapping = ({ type: 'crc16' } | OrderedMapping | TwemproxyMapping) & {
  groups?: KeyGroups;
  spread?: Spread;
};

export type KeyMappingInput = (
  | { type: 'crc16' }
  | { type: 'numeric'; maxId?: number; width?: number }
  | { type: 'lexical'; splits?: readonly string[]; sampleKeys?: readonly string[] }
  | TwemproxyMappingInput
) & { groups?: KeyGroupsInput; spread?: SpreadInput };

/** Whether neighbouring ids or keys get neighbouring slots, so that ranges of them can be placed. */
export const isOrdered = (mapping: KeyMapping): mapping is KeyMapping & OrderedMapping =>
  mapping.type === 'numeric' || mapping.type === 'lexical';

/** The same mapping with other groups, or with none. */
export function withGroups({ groups: _former, spread, ...rule }: KeyMapping, input?: KeyGroupsInput): KeyMapping {
  const groups = resolveGroups(input);
  return { ...rule, ...(groups && { groups }), ...(spread && { spread }) };
}

/** The same mapping with other databases and patterns, or with database 0 alone and all its keys spread. */
export function withSpread({ spread: _former, ...rest }: KeyMapping, input?: SpreadInput): KeyMapping {
  const spread = resolveSpread(input);
  return spread ? { ...rest, spread } : rest;
}

const refuse = (message: string) => new PlacementError('invalid-key-mapping', message);

/** Checks a mapping, and works out a width from the highest id or split points from sample keys. */
export const resolveKeyMapping = (input: KeyMappingInput = { type: 'crc16' }): KeyMapping =>
  withSpread(withGroups(resolveRule(input), input.groups), input.spread);

function resolveRule(input: KeyMappingInput): KeyMapping {
  switch (input.type) {
    case 'crc16':
      return { type: 'crc16' };
    case 'numeric':
      return { type: 'numeric', width: resolveWidth(input.maxId, input.width) };
    case 'lexical':
      return { type: 'lexical', splits: resolveSplits(input.splits, input.sampleKeys) };
    case 'twemproxy':
      return resolveTwemproxy(input);
    default:
      throw refuse('A key mapping has the type crc16, numeric, lexical or twemproxy.');
  }
}

function resolveWidth(maxId: number | undefined, width: number | undefined): number {
  if (maxId !== undefined && !(Number.isSafeInteger(maxId) && maxId > 0)) {
    throw refuse(`maxId must be a whole number from 1 to ${Number.MAX_SAFE_INTEGER}, not ${maxId}.`);
  }
  const needed = maxId === undefined ? undefined : Math.floor(maxId / SLOT_COUNT) + 1;
  if (width === undefined) {
    if (needed !== undefined) return needed;
    throw refuse('A numeric key mapping needs maxId, the highest id that you expect, or width, the ids in a slot.');
  }
  if (!Number.isInteger(width) || width < 1 || width > MAX_WIDTH) {
    throw refuse(`width must be a whole number from 1 to ${MAX_WIDTH}, not ${width}.`);
  }
  if (needed !== undefined && width < needed) {
    throw refuse(`With width ${width}, ids wrap around before maxId ${maxId}. Give a width of ${needed} or more.`);
  }
  return width;
}

function resolveSplits(given: readonly string[] | undefined, sample: readonly string[] | undefined): string[] {
  if (given && sample) throw refuse('Give a lexical key mapping either splits or sampleKeys, not both.');
  const splits = sample
    ? splitsFromSample(sample.filter(Boolean))
    : [...new Set(given)].filter(Boolean).sort(compareText);
  if (splits.length === 0) {
    throw refuse('A lexical key mapping needs at least one split point, or sampleKeys with two different keys.');
  }
  if (splits.length >= SLOT_COUNT) {
    throw refuse(`A lexical key mapping has at most ${SLOT_COUNT - 1} split points, not ${splits.length}.`);
  }
  return splits;
}
