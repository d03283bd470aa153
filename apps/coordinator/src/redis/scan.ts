import type { Connection } from './connection.ts';
import { isReservedAt } from './key-list.ts';

export const isReserved = (key: Buffer): boolean => isReservedAt(key, 0, key.length);

/**
 * Every key that a node holds throughout, some perhaps twice, reserved ones too. The next page is on its way while
 * the caller works on this one.
 */
export async function* scanKeys(connection: Connection, pageSize = () => 1000): AsyncGenerator<Buffer[]> {
  const ask = (cursor: string) => {
    const page = connection.bytes<[Buffer, Buffer[]]>('SCAN', cursor, 'COUNT', pageSize());
    // A caller that stops early never awaits the page in flight.
    page.catch(() => {});
    return page;
  };
  let next: ReturnType<typeof ask> | undefined = ask('0');
  while (next) {
    const [cursor, keys]: [Buffer, Buffer[]] = await next;
    next = cursor.toString() === '0' ? undefined : ask(cursor.toString());
    yield keys;
  }
}
