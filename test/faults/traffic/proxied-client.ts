import { Redis } from 'ioredis';

/** Plain ioredis connections to a proxy, with what the workload uses of the SDK: calls that block or watch get their own. */
export async function connectThroughProxy(url, db) {
  // RESP2 here and RESP3 below, so that both kinds of the proxy's connections to the nodes meet the faults.
  const redis = new Redis(url, { protocol: 2, db });
  const idle = [];
  const select = redis.select.bind(redis);
  async function borrow(use) {
    const own = idle.pop() ?? new Redis(url, { protocol: 3, db });
    try {
      return await use(own);
    } finally {
      idle.push(own);
    }
  }
  await redis.ping();
  return Object.assign(redis, {
    // It is called only while no connection is borrowed.
    select: (chosen) => Promise.all([select((db = chosen)), ...idle.map((own) => own.select(db))]),
    // On the shared connection it would wait behind the calls on a frozen slot.
    ping: () => borrow((own) => own.ping()),
    blpop: (...args) => borrow((own) => own.blpop(...args)),
    xreadgroup: (...args) => borrow((own) => own.xreadgroup(...args)),
    withWatch: (key, work) =>
      borrow(async (own) => {
        await own.watch(key);
        return work(own).finally(() => own.unwatch());
      }),
  });
}
