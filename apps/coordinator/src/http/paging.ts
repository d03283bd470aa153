import type { Page, PageQuery } from '@slotwise/protocol';

/**
 * A page of a list held in memory, ordered by a unique key. The cursor is a key, so changes skip and repeat nothing.
 */
export function pageBy<T>(all: readonly T[], keyOf: (item: T) => string, { limit, cursor }: PageQuery): Page<T> {
  const rest = all.filter((item) => cursor === undefined || keyOf(item) > cursor);
  const items = rest.sort((a, b) => (keyOf(a) < keyOf(b) ? -1 : 1)).slice(0, limit);
  return { items, next: rest.length > limit ? keyOf(items.at(-1)!) : undefined };
}
