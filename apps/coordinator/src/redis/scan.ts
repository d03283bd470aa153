import { ByteBuffer } from '@slotwise/resp';
import { type Connection, keyCount } from './connection.ts';
import { isReservedAt } from './key-list.ts';

const [CR, ZERO] = [13, 48];

export const isReserved = (key: Buffer): boolean => isReservedAt(key, 0, key.length);

/** The connection in each of these databases that is worth a scan: database 0, and the others if they have keys now. */
export async function inEachDatabase(connection: Connection, databases: readonly number[]): Promise<Connection[]> {
  const info = databases.some((db) => db !== 0) ? await connection.info('keyspace') : {};
  return databases.filter((db) => db === 0 || keyCount(info, [db]) > 0).map((db) => connection.in(db));
}

/**
 * Every key that the connection's database holds throughout, some perhaps twice, reserved ones too. The next page is on its way while
 * the caller works on this one. A key that `wants` turns down costs no memory.
 */
export async function* scanKeys(
  connection: Connection,
  pageSize = () => 1000,
  wants: (bytes: Buffer, start: number, end: number) => boolean = () => true,
): AsyncGenerator<Buffer[]> {
  const ask = (cursor: string) => {
    const memory = new ByteBuffer();
    const page = connection.undecoded(memory, 'SCAN', cursor, 'COUNT', pageSize());
    // A caller that stops early never awaits the page in flight.
    page.catch(() => {});
    return { page, memory };
  };
  let next: ReturnType<typeof ask> | undefined = ask('0');
  while (next) {
    const { memory } = next;
    const reply: Buffer = await next.page;
    const [head, cursor] = /^\*2\r\n\$\d+\r\n(\d+)\r\n\*\d+\r\n/.exec(reply.toString('latin1', 0, 64))!;
    next = cursor === '0' ? undefined : ask(cursor!);
    const keys = stringsIn(reply, head.length, wants);
    if (keys.length === 0) memory.release();
    yield keys;
  }
}

/** The wanted ones of the RESP strings from `at` on. */
function stringsIn(reply: Buffer, at: number, wants: (bytes: Buffer, start: number, end: number) => boolean): Buffer[] {
  const strings: Buffer[] = [];
  while (at < reply.length) {
    let length = 0;
    for (at++; reply[at] !== CR; at++) length = 10 * length + reply[at]! - ZERO;
    at += 2;
    if (wants(reply, at, at + length)) strings.push(reply.subarray(at, at + length));
    at += length + 2;
  }
  return strings;
}
