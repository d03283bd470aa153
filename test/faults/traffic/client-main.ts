// A client process. It works from each `work` message to the next `rest`, and answers every message.
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '@slotwise/client';
import { diceOf } from '../dice.ts';
import { Journal } from './journal.ts';
import { databaseOf, keysOf } from './keys.ts';
import { connectThroughProxy } from './proxied-client.ts';
import { work } from './workload.ts';

/** A client for each database that keys' names tell of. The first can also be told to select another for a shift. */
const clients = new Map();
let isProxied;
let rest;

const orders = {
  async connect({ databases = [0], ...options }) {
    isProxied = options.proxy !== undefined;
    for (const db of databases)
      clients.set(
        db,
        await (isProxied ? connectThroughProxy(options.proxy, db) : connect({ ...options, ...(db && { db }) })),
      );
  },
  async work({ path, client, epoch, db, tags, seed, tickMs, onlyReads }) {
    if (db !== undefined) await clients.get(0).select(db);
    const journal = new Journal(path, client);
    const stop = new AbortController();
    const working = work((key) => clients.get(databaseOf(key)), journal, keysOf(epoch, tags), {
      dice: diceOf(`${seed} ${client} ${epoch}`),
      tickMs,
      onlyReads,
      signal: stop.signal,
    });
    rest = () => (stop.abort(), working.then(() => journal.close()));
  },
  rest: () => rest(),
  // A proxy answers a PING itself, in a turn that also shows it its closed connections.
  notice: () => (isProxied ? Promise.all(Array.from(clients.values(), (redis) => redis.ping())) : sleep(1)),
};

process.on('disconnect', () => process.exit());
process.on('message', async ([order, details]) => {
  await orders[order](details);
  process.send('done');
});
