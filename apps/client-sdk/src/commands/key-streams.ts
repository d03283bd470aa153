import { Readable } from 'node:stream';
import type { ScanStreamOptions } from 'ioredis';
import type { Argument } from '@slotwise/resp';
import { inReplyForm, BIG_PAGES, closedError, type Dispatcher, type ReplyForm, scanPages } from '@slotwise/router';

/** The options of `scanStream`, or the same as node-redis spells them. */
export type ScanIteratorOptions = ScanStreamOptions & { MATCH?: string; COUNT?: number; TYPE?: string };

export async function* keyBatches(dispatcher: Dispatcher, { match, type, count }: ScanStreamOptions, form: ReplyForm) {
  if (dispatcher.isClosed) throw closedError();
  const options: Argument[] = count ? ['count', String(count)] : [...BIG_PAGES];
  if (match !== undefined) options.push('match', match);
  if (type) options.push('type', type);
  for await (const { keys } of scanPages(dispatcher, options)) {
    // A page's keys are all text or all bytes.
    const isInReplyForm = form === 'text' && typeof keys[0] === 'string';
    if (keys.length > 0) yield isInReplyForm ? keys : keys.map((key) => inReplyForm(form, key));
  }
}

export type KeyStream = Readable & { close(): void };

/** Makes a stream like ioredis's: each chunk is an array of keys, and `close` ends the stream early. */
export function keyStream(batches: AsyncGenerator<unknown, void>): KeyStream {
  return Object.assign(Readable.from(batches, { highWaterMark: 2 }), { close: () => void batches.return() });
}
