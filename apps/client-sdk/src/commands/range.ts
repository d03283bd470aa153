import { isDeepStrictEqual } from 'node:util';
import { byHashTag, groupSlots, homeSlot, spreadsEveryKey, slotsOfRange } from '@slotwise/placement';
import { commandNamed, idOf } from '@slotwise/resp';
import { BIG_PAGES, ClientError, type Dispatcher, invalidArgumentError, scanPages } from '@slotwise/router';
import { run } from './run.ts';

const BATCH_SIZE = 500;
const MAX_KEYS = 100_000;

export interface RangeOptions<Id extends number | string, Value = string> {
  /** Both ends are included. */
  from: Id;
  to: Id;
  /** The key of an id. On a `lexical` cluster it is applied to the two ends, and may be left out. */
  key?: (id: Id) => string;
  /** Reads one key, for values that are not strings. Where it gives null, [] or {}, the key is skipped. */
  read?: (key: string) => Promise<Value | null>;
  /** `lexical` only: a SCAN pattern that the stored keys must match as well. */
  match?: string;
  /** `lexical` only: the keys are sorted in memory, so more than this many are refused. Default 100,000. */
  maxKeys?: number;
}

export interface RangeEntry<Value = string> {
  /** Absent on a `lexical` cluster. */
  id?: number;
  key: string;
  value: Value;
}

type RangeKey = Omit<RangeEntry, 'value'>;

/** Redis has no empty collection: `[]` and `{}` are how LRANGE and HGETALL say that there is no key. */
const isAbsent = (value: unknown) =>
  value === null || (typeof value === 'object' && (isDeepStrictEqual(value, []) || isDeepStrictEqual(value, {})));

export async function* range<Id extends number | string, Value>(
  dispatcher: Dispatcher,
  options: RangeOptions<Id, Value>,
): AsyncGenerator<RangeEntry<Value>, void> {
  const isLexical = dispatcher.router.topology.map.keyMapping.type === 'lexical';
  for await (const names of isLexical ? sortedKeys(dispatcher, options) : keysOfIds(options)) {
    const keys = names.map((name) => name.key);
    const values = await (options.read
      ? Promise.all(keys.map((key) => options.read!(key)))
      : run<(Value | null)[]>(dispatcher, commandNamed('MGET'), keys));
    for (const [index, value] of values.entries()) if (!isAbsent(value)) yield { ...names[index]!, value: value! };
  }
}

function* keysOfIds<Id extends number | string>({ from, to, key }: RangeOptions<Id, unknown>): Generator<RangeKey[]> {
  const [first, last] = [from, to].map((end) => (/^\s*\d+\s*$/.test(String(end)) ? Number(end) : NaN)) as [
    number,
    number,
  ];
  if (!Number.isSafeInteger(first) || !Number.isSafeInteger(last) || typeof key !== 'function') {
    throw invalidArgumentError(
      'range() needs whole numbers in `from` and `to`, and `key`, a function from an id to its key.',
    );
  }
  for (let start = first; start <= last; start += BATCH_SIZE) {
    const ids = Array.from({ length: Math.min(BATCH_SIZE, last - start + 1) }, (_, offset) => start + offset);
    yield ids.map((id) => ({ id, key: key(id as Id) }));
  }
}

/** A key sorts by its hash tag, or else by its name. As a latin1 string, that compares as its bytes do. */
const sortKeyOf = (key: Buffer) => byHashTag(key, 0, key.length, (_, start, end) => key.toString('latin1', start, end));
const compare = (a: string, b: string) => (a < b ? -1 : a > b ? 1 : 0);

async function* sortedKeys<Id extends number | string>(dispatcher: Dispatcher, options: RangeOptions<Id, unknown>) {
  const { from, to, key = String, match, maxKeys = MAX_KEYS } = options;
  if (from === undefined || to === undefined) throw invalidArgumentError('range() needs `from` and `to`.');
  const { prefix, router } = dispatcher;
  const [low, high] = [from, to].map((end) => sortKeyOf(Buffer.from(prefix + key(end)))) as [string, string];
  const slots = () => {
    const { keyMapping } = router.topology.map;
    const { db } = router.context;
    const inOrder = slotsOfRange(keyMapping, Buffer.from(low, 'latin1'), Buffer.from(high, 'latin1'));
    // The keys of a group lie in its slot, and those that are not spread at home, wherever they would sort.
    return [...inOrder, ...groupSlots(keyMapping).values(), ...(spreadsEveryKey(keyMapping, db) ? [] : [homeSlot(db)])];
  };
  const start = idOf(prefix);
  const sortKeys = new Map<string, string>();
  for await (const page of scanPages(dispatcher, match ? ['match', match, ...BIG_PAGES] : BIG_PAGES, slots)) {
    for (const found of page.keys) {
      const sortKey = sortKeyOf(Buffer.from(found));
      if (sortKey >= low && sortKey <= high && idOf(found).startsWith(start)) sortKeys.set(idOf(found), sortKey);
    }
    if (sortKeys.size > maxKeys) {
      throw new ClientError('limit-exceeded', `The range holds over ${maxKeys} keys. Narrow it, or raise maxKeys.`);
    }
  }
  const sorted = [...sortKeys].sort(([a, sortKeyA], [b, sortKeyB]) => compare(sortKeyA, sortKeyB) || compare(a, b));
  for (let at = 0; at < sorted.length; at += BATCH_SIZE) {
    yield sorted
      .slice(at, at + BATCH_SIZE)
      .map(([id]): RangeKey => ({ key: Buffer.from(id.slice(start.length), 'latin1').toString() }));
  }
}
