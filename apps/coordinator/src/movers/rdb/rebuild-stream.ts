import type { Word } from '@slotwise/resp';
import type { CommandSink, KeyHead } from './command-sink.ts';
import { CorruptDataError } from './errors.ts';
import { hasType, payloadOf, TYPE } from './format.ts';
import { listpackElements } from './packed.ts';
import type { RdbReader, Resumable } from './reader.ts';
import { readGroups } from './skip-value.ts';

const [DELETED, SAME_FIELDS] = [1, 2];
const PARTS_PER_JOIN = 1000;

/**
 * Makes a stream from an empty one that has its groups, and then its entries. No command can make an entry pending once
 * it has been deleted, so the groups are restored; and RESTORE replaces a key, so the entries must wait for them.
 */
export function* rebuildStream(
  reader: RdbReader,
  { key, type, history }: KeyHead,
  sink: CommandSink,
): Resumable<{ length: number; groups: number }> {
  yield* reader.counted(() => {
    const [firstId, node] = [reader.string(), reader.string()];
    for (const entry of entriesOf(firstId, node)) sink.defer((['XADD', key, 'NOMKSTREAM'] as Word[]).concat(entry));
  });
  const id = () => `${reader.exactLength()}-${reader.exactLength()}`;
  const [length, lastId, , lastDeletedId, added] = yield* reader.once(
    () => [reader.length(), id(), id(), id(), reader.exactLength()] as const,
  );

  // No nodes, a length of 0 and three ids of 0-0, and then the number of entries ever added in its 64-bit form.
  const head = Buffer.alloc(17);
  head.writeBigUInt64BE(added, head.writeUInt8(0x81, 8));
  const storedType = hasType(sink.version, type) ? type : TYPE.stream;
  const joined = [head];
  const parts: Buffer[] = [];
  const groups = yield* readGroups(reader, type, (bytes, isActiveTime) => {
    if (isActiveTime && storedType === TYPE.stream) return;
    if (parts.push(bytes) === PARTS_PER_JOIN) joined.push(Buffer.concat(parts.splice(0)));
  });
  const payload = payloadOf(storedType, Buffer.concat([...joined, ...parts]), sink.version);
  sink.add(['RESTORE', key, 0, payload, 'REPLACE', ...(history ?? [])]);
  sink.release();
  sink.add(['XSETID', key, lastId, 'ENTRIESADDED', added, 'MAXDELETEDID', lastDeletedId]);
  return { length, groups };
}

/**
 * The live entries of one node, each as its id and then its fields and values. A node begins with its counts and the
 * fields of its first entry, which later entries may share. Ids are stored as differences from the node's own.
 */
function entriesOf(firstId: Buffer, node: Buffer): Word[][] {
  if (firstId.length !== 16) throw new CorruptDataError('the id of a stream node is malformed');
  const elements = listpackElements(node);
  let at = 0;
  const take = (count: number) => {
    if (count < 0 || at + count > elements.length) throw new CorruptDataError('a stream node ends too early');
    return elements.slice(at, (at += count));
  };
  const integer = () => {
    const [value] = take(1);
    if (typeof value === 'object') throw new CorruptDataError('a stream node has text in place of a number');
    return value!;
  };
  const idPart = (offset: number) => BigInt.asUintN(64, firstId.readBigUInt64BE(offset) + BigInt(integer()));

  take(2);
  const sharedFields = take(Number(integer()));
  take(1);
  const entries: Word[][] = [];
  while (at < elements.length) {
    const flags = Number(integer());
    const entry: Word[] = [`${idPart(0)}-${idPart(8)}`];
    if (flags & SAME_FIELDS)
      take(sharedFields.length).forEach((value, index) => entry.push(sharedFields[index]!, value));
    else for (const element of take(2 * Number(integer()))) entry.push(element);
    take(1);
    if (!(flags & DELETED)) entries.push(entry);
  }
  return entries;
}
