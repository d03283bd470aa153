import { CorruptDataError } from './errors.ts';
import { TYPE } from './format.ts';
import type { RdbReader, Resumable } from './reader.ts';

/** A module marks each thing that it saves, so that it can be passed over without the module. */
const MODULE = { end: 0, signed: 1, unsigned: 2, float: 3, double: 4, string: 5 };
const STREAM_ID_BYTES = 16;
const TIME_BYTES = 8;

/** Whether a value of this type is one string, as most values are. */
export const isOneString = (type: number): boolean =>
  type === TYPE.string ||
  type === TYPE.packedHash ||
  type === TYPE.packedZset ||
  type === TYPE.packedSet ||
  type === TYPE.intset;

/** Moves past a value by its lengths alone. Gives the number of its consumer groups, if it is a stream. */
export function* skipValue(reader: RdbReader, type: number): Resumable<number | void> {
  const string = () => reader.skipString();
  const length = () => reader.length();
  const strings = function* (perElement: number) {
    yield* reader.repeat(perElement * (yield* reader.once(length)), string);
  };
  switch (type) {
    case TYPE.set:
      return yield* strings(1);
    case TYPE.hash:
      return yield* strings(2);
    case TYPE.zset:
      return void (yield* reader.counted(() => (string(), (reader.at += 8))));
    case TYPE.list:
      return void (yield* reader.counted(() => (length(), string())));
    case TYPE.valkeyExpiringHash:
      return void (yield* reader.counted(() => (string(), string(), (reader.at += TIME_BYTES))));
    case TYPE.redisExpiringHash:
      reader.at += TIME_BYTES;
      return void (yield* reader.counted(() => (length(), string(), string())));
    case TYPE.redisPackedExpiringHash:
      reader.at += TIME_BYTES;
      return yield* reader.repeat(1, string);
    case TYPE.module:
      return yield* skipModuleData(reader);
    case TYPE.stream:
    case TYPE.streamWithActiveTimes:
      yield* strings(2);
      // The length, three ids and the number of entries ever added.
      yield* reader.repeat(8, length);
      return yield* readGroups(reader, type);
    default:
      return yield* reader.repeat(1, string);
  }
}

export function* skipModuleData(reader: RdbReader): Resumable {
  yield* reader.once(() => reader.length());
  const skipItem = () => {
    const kind = reader.length();
    if (kind === MODULE.signed || kind === MODULE.unsigned) reader.length();
    else if (kind === MODULE.float || kind === MODULE.double) reader.at += kind === MODULE.float ? 4 : 8;
    else if (kind === MODULE.string) reader.skipString();
    else if (kind !== MODULE.end) throw new CorruptDataError(`a module cannot save an item of kind ${kind}`);
    return kind;
  };
  while ((yield* reader.once(skipItem)) !== MODULE.end);
}

/**
 * Moves past a stream's consumer groups, and gives their number. `keep` gets their bytes in order, each part with
 * whether it is a consumer's active time, which Redis 7.0 does not have.
 */
export function* readGroups(
  reader: RdbReader,
  type: number,
  keep?: (bytes: Buffer, isActiveTime: boolean) => void,
): Resumable<number> {
  const kept =
    <T>(read: () => T, isActiveTime = false) =>
    () => {
      const start = reader.at;
      const result = read();
      keep?.(reader.bytes.subarray(start, reader.at), isActiveTime);
      return result;
    };
  const count = kept(() => reader.length());
  const groups = yield* reader.once(count);
  for (let group = 0; group < groups; group++) {
    // Its name, the last id delivered and the number of entries read.
    yield* reader.once(kept(() => [reader.string(), reader.length(), reader.length(), reader.length()]));
    const pendingEntry = kept(() => (reader.advance(STREAM_ID_BYTES + TIME_BYTES), reader.length()));
    yield* reader.repeat(yield* reader.once(count), pendingEntry);
    for (let consumers = yield* reader.once(count); consumers > 0; consumers--) {
      yield* reader.once(kept(() => [reader.string(), reader.advance(TIME_BYTES)]));
      if (type === TYPE.streamWithActiveTimes) yield* reader.once(kept(() => reader.advance(TIME_BYTES), true));
      const pendingId = kept(() => reader.advance(STREAM_ID_BYTES));
      yield* reader.repeat(yield* reader.once(count), pendingId);
    }
  }
  return groups;
}
