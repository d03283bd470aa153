// A client process. It works from each `work` message to the next `rest`, and answers every message.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '@slotwise/client';
import { diceOf } from '../dice.ts';
import { Journal } from './journal.ts';
import { keysOf } from './keys.ts';
import { connectThroughProxy } from './proxied-client.ts';
import { work } from './workload.ts';

let redis;
let isProxied;
let rest;

const orders = {
  async connect(options) {
    isProxied = options.proxy !== undefined;
    redis = await (options.proxy ? connectThroughProxy(options.proxy) : connect(options));
  },
  async work({ path, client, epoch, db, seed, tickMs, onlyReads }) {
    if (db !== undefined) await redis.select(db);
    const journal = new Journal(path, client);
    const stop = new AbortController();
    const working = work(redis, journal, keysOf(epoch), {
      dice: diceOf(`${seed} ${client} ${epoch}`),
      tickMs,
      onlyReads,
      signal: stop.signal,
    });
    rest = () => (stop.abort(), working.then(() => journal.close()));
  },
  rest: () => rest(),
  // A proxy answers a PING itself, in a turn that also shows it its closed connections.
  notice: () => (isProxied ? redis.ping() : sleep(1)),
};

process.on('disconnect', () => process.exit());
process.on('message', async ([order, details]) => {
  await orders[order](details);
  process.send('done');
});
