import { setTimeout as sleep } from 'node:timers/promises';

/** Every key on a server but Slotwise's own. */
export async function keysOn(server) {
  return (await server.admin.keysBuffer('*')).filter((key) => !key.toString().startsWith('slotwise:'));
}

/** Writes `prefix0`, `prefix1`, … through a client. */
export async function fill(client, count, { prefix = 'key:', value = (index) => `value ${index}` } = {}) {
  for (let from = 0; from < count; from += 1000) {
    const indexes = Array.from({ length: Math.min(1000, count - from) }, (_, at) => from + at);
    await client.mset(indexes.flatMap((index) => [prefix + index, value(index)]));
  }
}

/** Increments counters until `stop()`, which gives how often each was acknowledged, and any errors. */
export function countUp(client, keys, callers = 8, pauseMs = 2) {
  const acknowledged = new Map(keys.map((key) => [key, 0]));
  const errors = [];
  let running = true;
  let next = 0;
  const loops = Array.from({ length: callers }, async () => {
    while (running && errors.length < 100) {
      const key = keys[next++ % keys.length];
      await client.incr(key).then(
        () => acknowledged.set(key, acknowledged.get(key) + 1),
        (error) => errors.push(error),
      );
      if (pauseMs > 0) await sleep(pauseMs);
    }
  });
  return {
    get calls() {
      return next;
    },
    async stop() {
      running = false;
      await Promise.all(loops);
      return { totals: [...acknowledged.values()], errors };
    },
  };
}
