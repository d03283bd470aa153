import { PlacementError, quote } from '../errors.ts';
import { SLOT_COUNT } from '../table/slot-table.ts';
import { parseGlob } from './glob.ts';
import { createGroupMatcher } from './group-matcher.ts';
import { checkLimit } from './groups.ts';
import { encodeKey } from './key-bytes.ts';
import { compareText } from './lexical.ts';

/** A cluster's databases by number, each with the Redis globs of the keys that it spreads. Its other keys stay at home. */
export type Spread = Record<string, string[]>;
export type SpreadInput = Readonly<Record<string, readonly string[]>>;

export const SPREAD_LIMITS = { databases: 256, highestDatabase: SLOT_COUNT - 1, patterns: 256, patternBytes: 200 };

const EVERY_KEY = '*';
const DEFAULT_SPREAD: Spread = { 0: [EVERY_KEY] };

const refuse = (message: string) => new PlacementError('invalid-key-mapping', message);

/** The numbers of the databases that a mapping lists, in ascending order. The first is always 0. */
export const databasesOf = ({ spread = DEFAULT_SPREAD }: { spread?: Spread }): number[] =>
  Object.keys(spread).map(Number);

/** The patterns that a database spreads, or undefined if the mapping does not list it. */
export const spreadPatterns = ({ spread = DEFAULT_SPREAD }: { spread?: Spread }, db: number): string[] | undefined =>
  spread[db];

/** Every database that a mapping lists, with its patterns. */
export const spreadOf = ({ spread = DEFAULT_SPREAD }: { spread?: Spread }): Spread => spread;

/** Whether all the keys of a database are in its home slot. */
export const isWhole = (mapping: { spread?: Spread }, db: number): boolean => spreadPatterns(mapping, db)?.length === 0;

/** Whether a database has no home, because each of its keys is spread. */
export const spreadsEveryKey = (mapping: { spread?: Spread }, db: number): boolean =>
  spreadPatterns(mapping, db)?.[0] === EVERY_KEY;

/**
 * The slot of the keys that a database does not spread. Stored data depends on these figures. The step is odd, so no
 * two databases share a home, and it divides the slots in the golden ratio, so any run of databases lies well apart.
 */
export const homeSlot = (db: number): number => (2731 + db * 6259) % SLOT_COUNT;

/** Reads a database's number as people write it, such as `2`, `" 2"` or `db2`. */
export function parseDatabase(text: string | number): number {
  const db = Number(/^(?:db)?\s*(\d{1,20})$/i.exec(String(text).trim())?.[1]);
  if (db <= SPREAD_LIMITS.highestDatabase) return db;
  throw refuse(`${quote(String(text))} is not a database. Give a number from 0 to ${SPREAD_LIMITS.highestDatabase}.`);
}

function resolvePatterns(db: number, texts: readonly string[]): string[] {
  const patterns = [...new Set(texts.map((pattern) => pattern.trim()))].sort(compareText);
  if (patterns[0] === '') throw refuse(`Database ${db} has an empty pattern. To keep it whole, give it no pattern.`);
  for (const pattern of patterns) {
    checkLimit(encodeKey(pattern).length, SPREAD_LIMITS.patternBytes, `bytes in a pattern of database ${db}`);
  }
  createGroupMatcher([patterns.map(parseGlob)]);
  return patterns.some((pattern) => /^\*+$/.test(pattern)) ? [EVERY_KEY] : patterns;
}

/** Checks a list of databases, and gives it in a canonical form, or undefined if it says no more than the default. */
export function resolveSpread(input: SpreadInput = {}): Spread | undefined {
  const given = Object.entries(input);
  checkLimit(given.length, SPREAD_LIMITS.databases, 'databases');
  checkLimit(Object.values(input).flat().length, SPREAD_LIMITS.patterns, 'spread patterns in all databases');
  const listed: Spread = {};
  for (const [text, texts] of given) {
    const db = parseDatabase(text);
    if (db in listed) throw refuse(`Database ${db} is given twice.`);
    listed[db] = resolvePatterns(db, texts);
  }
  const spread = { ...DEFAULT_SPREAD, ...listed };
  return databasesOf({ spread }).length === 1 && spreadsEveryKey({ spread }, 0) ? undefined : spread;
}
