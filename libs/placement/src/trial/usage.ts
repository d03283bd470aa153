import { compileGroups } from '../keys/groups.ts';
import type { Key } from '../keys/key-bytes.ts';
import { isFixed, shapeOfKey } from './key-shape.ts';
import type { ShapeCalls } from './shape-counter.ts';

/** A stored key, with the number and the bytes of all the keys that it stands for in a sample. */
export interface KeyInSample {
  db: number;
  key: Key;
  keys: number;
  bytes: number;
}

/** Some keys of one shape, with an example of them. They come from a sample of the stored keys, or of the calls. */
export interface Usage extends KeyInSample {
  shape: string;
  calls: number;
}

/** Fewer calls than this say little about where the load is. */
const MIN_CALLS = 1000;

export const sumOf = <Field extends string>(items: readonly Record<Field, number>[], field: Field): number =>
  items.reduce((sum, item) => sum + item[field], 0);

export const shareOf = (part: readonly Usage[], all: readonly Usage[], field: 'keys' | 'bytes' | 'calls'): number =>
  sumOf(part, field) / (sumOf(all, field) || 1);

/** Whether these are many keys. One key stays on one node however large or busy it is. */
export const areMany = (usage: readonly Usage[]): boolean =>
  sumOf(usage, 'keys') >= 100 || usage.some(({ shape, calls }) => calls > 0 && !isFixed(shape));

/** Many commands ask about the same pattern, so the answers are kept as long as the usage is. */
const matches = new WeakMap<readonly Usage[], Map<string, Usage[]>>();

/** The part of a database's usage that a pattern matches. */
export function matching(usage: readonly Usage[], db: number, pattern: string): Usage[] {
  const known = matches.get(usage) ?? matches.set(usage, new Map()).get(usage)!;
  const id = `${db} ${pattern}`;
  if (!known.has(id)) {
    const { indexOf } = compileGroups({ only: [pattern] });
    known.set(
      id,
      usage.filter((each) => each.db === db && indexOf(each.key) === 0),
    );
  }
  return known.get(id)!;
}

export function usageOf(sample: readonly KeyInSample[], called: readonly ShapeCalls[]): Usage[] {
  const stored = sample.map((each) => ({ ...each, shape: shapeOfKey(each.key), calls: 0 }));
  if (sumOf(called, 'calls') < MIN_CALLS) return stored;
  const exampleOf = (shape: string) => shape.replace(/\*+/g, '0');
  return [
    ...stored,
    ...called.map(({ db = 0, shape, calls }) => ({ db, key: exampleOf(shape), shape, keys: 0, bytes: 0, calls })),
  ];
}
