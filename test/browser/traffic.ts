import { setTimeout as sleep } from 'node:timers/promises';

/**
 * Increments these keys in turn until `stop()`. It rests between rounds, since a browser needs the processor too.
 * A key that is listed several times is that much hotter.
 */
export function trickle(client, keys, restMs = 20) {
  const errors = [];
  let rounds = 0;
  let running = true;
  const loop = (async () => {
    for (; running; rounds++) {
      await Promise.all(keys.map((key) => client.incr(key).catch((error) => errors.push(error))));
      await sleep(restMs);
    }
  })();
  return {
    async stop() {
      running = false;
      await loop;
      return { rounds, errors };
    },
  };
}
