import { setTimeout as sleep } from 'node:timers/promises';
import { CONFLICT } from './journal.ts';
import { BULK_BYTES, execute, GROUP } from './keys.ts';

export const TICK_MS = 10;
const CALLS_PER_TICK = 3;
/** Calls of one client on one slot that may be unanswered. A slot that waits does not hold up the others. */
const MOST_OUT = 24;
const BLOCK_MS = 40;
/** Entries are added to a stream in bursts, so that for a while only its group changes, which Redis does not announce. */
const STREAM_BURST = 12;

/** Issued without waiting for earlier calls, so that refused, held and new ones meet in the SDK. */
function callsOf(redis, journal, dice) {
  const counter = (verb, key, make) => journal.record({ kind: 'counter', verb, key }, make);
  const ledger = (verb, key, transaction) =>
    journal.record({ kind: 'ledger', verb, key }, async (id) => tally(await execute(transaction(id))));
  const register = (verb, key, make) => journal.record({ kind: 'register', verb, key }, (id) => make(key, id));
  const reads = [
    ({ registers }) => register('read', dice.pick(registers), (key) => redis.get(key)),
    ({ ledger: key, entries }) => ledger('read', key, () => redis.multi().get(key).llen(entries)),
  ];
  const writes = [
    ({ counter: key }) =>
      Promise.all([
        counter('add', key, () => redis.incr(key)),
        counter('add', key, () => redis.eval("return redis.call('INCR', KEYS[1])", 1, key)),
        counter('add', key, async () => (await execute(redis.multi().incr(key)))[0]),
        counter('read', key, async () => Number(await redis.get(key))),
      ]),
    ({ bulk: key }) => key && counter('add', key, async () => (await redis.append(key, '+')) - BULK_BYTES),
    ({ registers }) => register('write', dice.pick(registers), (key, id) => redis.set(key, id)),
    ({ queue: key }) => journal.record({ kind: 'queue', verb: 'add', key }, (id) => redis.rpush(key, id)),
    ({ ledger: key, entries }) => ledger('add', key, (id) => redis.multi().incr(key).rpush(entries, id)),
  ];
  return { reads, all: [...writes, ...reads] };
}

const tally = ([count, length]) => ({ count: Number(count), length });

/** Each needs a connection of its own, so a client runs one of a kind on a slot at a time. */
function choresOf(redis, journal) {
  const pop = ({ queue: key }) =>
    journal.record(
      { kind: 'queue', verb: 'take', key, unordered: true },
      async () => (await redis.blpop(key, BLOCK_MS / 1000))?.[1] ?? null,
    );

  const consume = async ({ stream: key }) => {
    const record = (call, make) => journal.record({ kind: 'stream', key, ...call }, make);
    let entryId;
    const item = await record({ verb: 'take', unordered: true }, async () => {
      const reply = await redis.xreadgroup(
        'GROUP',
        GROUP,
        journal.client,
        'COUNT',
        1,
        'BLOCK',
        BLOCK_MS,
        'STREAMS',
        key,
        '>',
      );
      entryId = reply?.[0][1][0][0];
      return reply && reply[0][1][0][1][1];
    });
    if (item) await record({ verb: 'ack', arg: item }, () => redis.xack(key, GROUP, entryId));
    if (item !== null) return;
    const add = () => record({ verb: 'add' }, (id) => redis.xadd(key, '*', 'item', id));
    await Promise.all(Array.from({ length: STREAM_BURST }, add));
  };

  const compareAndSet = ({ ledger: key, entries }) =>
    journal.record({ kind: 'ledger', verb: 'add', key, unordered: true }, (id) =>
      redis.withWatch(key, async (watched) => {
        const count = Number(await watched.get(key)) + 1;
        const replies = await execute(watched.multi().set(key, count).rpush(entries, id));
        return replies ? tally([count, replies[1]]) : CONFLICT;
      }),
    );

  return [pop, consume, compareAndSet];
}

/** Keeps all slots busy until `signal` fires, and resolves once every call has settled. */
export async function work(clientOf, journal, slots, { dice, tickMs = TICK_MS, signal, onlyReads }) {
  const tracks = slots.map((keys) => {
    const redis = clientOf(keys.counter);
    const { reads, all } = callsOf(redis, journal, dice);
    const [calls, chores] = onlyReads ? [reads, [async () => {}]] : [all, choresOf(redis, journal)];
    return { keys, calls, chores, out: new Set(), busy: new Map() };
  });
  while (!signal.aborted) {
    const { keys, calls, out } = dice.pick(tracks);
    for (let count = 0; count < CALLS_PER_TICK && out.size < MOST_OUT; count++) {
      const call = Promise.resolve(dice.pick(calls)(keys)).then(() => out.delete(call));
      out.add(call);
    }
    const track = dice.pick(tracks);
    const chore = dice.pick(track.chores);
    const done = () => track.busy.delete(chore);
    if (!track.busy.has(chore)) track.busy.set(chore, chore(track.keys).then(done));
    await sleep(tickMs);
  }
  await Promise.all(tracks.flatMap(({ out, busy }) => [...out, ...busy.values()]));
}
