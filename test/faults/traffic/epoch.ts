import assert from 'node:assert';
import { rmSync } from 'node:fs';
import { Journal, now, readHistory } from './journal.ts';
import { BULK_BYTES, execute, GROUP, keysOf, TAGS } from './keys.ts';

/**
 * The life of one set of keys, and so of one history. `ownerOf` gives a plain connection to a key's owner, so that
 * what is found there at the end does not rest on the SDK.
 */
export class Epoch {
  constructor(number, path, tags = TAGS) {
    Object.assign(this, { number, path, tags, slots: keysOf(number, tags) });
  }

  begin(ownerOf) {
    return Promise.all(
      this.slots.flatMap(({ stream, bulk }) => [
        ownerOf(stream).xgroup('CREATE', stream, GROUP, 0, 'MKSTREAM'),
        bulk && ownerOf(bulk).set(bulk, '.'.repeat(BULK_BYTES)),
      ]),
    );
  }

  /** What one server has of the keys with these tags, as the reads that would end a history there. */
  async copyOn(redis, tags) {
    const reads = [];
    const record = async (call, make) => {
      const value = await make();
      reads.push({ ...call, outcome: 'ok', value, client: 'auditor', seq: 0, start: now(), end: now() });
    };
    const slots = this.slots.filter((_, index) => tags.includes(this.tags[index]));
    await Promise.all(slots.map((keys) => readLast(redis, { record }, keys)));
    return new Map(reads.map((read) => [read.key, read]));
  }

  /** Reads and deletes every key, and gives the whole history. */
  async end(ownerOf) {
    const journal = new Journal(this.path, 'auditor');
    await Promise.all(this.slots.map((keys) => readLast(ownerOf(keys.counter), journal, keys)));
    journal.close();
    const history = readHistory(this.path);
    await this.discard(ownerOf);
    return history;
  }

  async discard(ownerOf) {
    await Promise.all(this.slots.map((keys) => ownerOf(keys.counter).unlink(Object.values(keys).flat())));
    rmSync(this.path, { force: true });
  }
}

async function readLast(redis, journal, keys) {
  const { counter, bulk, registers, queue, ledger, entries, stream } = keys;
  const read = (kind, key, make) => journal.record({ kind, verb: 'read', key }, make);
  await Promise.all([
    read('counter', counter, async () => Number(await redis.get(counter))),
    bulk && read('counter', bulk, async () => (await redis.strlen(bulk)) - BULK_BYTES),
    ...registers.map((key) => read('register', key, () => redis.get(key))),
    read('queue', queue, () => redis.lrange(queue, 0, -1)),
    read('ledger', ledger, async () => {
      const [count, items] = await execute(redis.multi().get(ledger).lrange(entries, 0, -1));
      return { count: Number(count), length: items.length, items };
    }),
    read('stream', stream, () => readStream(redis, stream)),
  ]);
}

async function readStream(redis, key) {
  const replies = await redis
    .multi()
    .xrange(key, '-', '+')
    .xinfo('GROUPS', key)
    .xpending(key, GROUP, '-', '+', 1e9)
    .exec();
  // A copy from before the epoch began has no group.
  const hasGroup = !replies[2][0]?.message.startsWith('NOGROUP');
  const valueOf = ([error, value]) => (error ? assert.fail(error) : value);
  const [entries, [group] = [], pending = []] = (hasGroup ? replies : replies.slice(0, 1)).map(valueOf);
  const items = new Map(entries.map(([id, [, item]]) => [id, item]));
  return {
    hasGroup,
    items: [...items.values()],
    delivered: hasGroup ? [...items.keys()].indexOf(group[group.indexOf('last-delivered-id') + 1]) + 1 : 0,
    pending: pending.map(([id]) => items.get(id)),
  };
}
