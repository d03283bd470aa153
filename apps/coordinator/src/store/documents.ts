// These functions read the JSON documents in the tables, and pages of rows.
import { type Page, type PageQuery, SlotwiseError } from '@slotwise/protocol';
import { type SelectQueryBuilder, sql } from 'kysely';
import { DamagedDocumentError } from './driver.ts';

export function parseDocument<T>({ doc }: { doc: string }): T {
  try {
    return JSON.parse(doc) as T;
  } catch {
    throw new DamagedDocumentError('a stored document is not JSON');
  }
}

export async function documentsOf<T>(select: { execute(): Promise<{ doc: string }[]> }): Promise<T[]> {
  return (await select.execute()).map(parseDocument<T>);
}

/** One page of a query, highest first by a rising number that it selects as `column`. */
export async function pageOf<DB, Table extends keyof DB, Row, Item>(
  select: SelectQueryBuilder<DB, Table, Row>,
  column: keyof Row & string,
  { limit, cursor }: PageQuery,
  itemOf: (row: Row) => Item,
): Promise<Page<Item>> {
  const before = Number(cursor ?? Number.MAX_SAFE_INTEGER);
  if (!Number.isSafeInteger(before)) throw new SlotwiseError('invalid-request', "cursor must be a page's `next`.");
  const rows = (await select
    .where(sql.ref(column), '<', before)
    .orderBy(sql.ref(column), 'desc')
    .limit(limit + 1)
    .execute()) as Row[];
  const next = rows.length > limit ? String(rows[limit - 1]![column]) : undefined;
  return { items: rows.slice(0, limit).map(itemOf), next };
}
