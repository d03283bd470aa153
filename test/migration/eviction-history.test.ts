import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { ALL_SERVERS } from '../harness/newer-servers.ts';
import { MOVERS } from './values.ts';

let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

const BUILD = `
redis.call('SET', 'string', 'value')
redis.call('SET', 'expiring', 'value', 'EX', 1000000)
redis.call('HSET', 'hash', 'field', 'value')
redis.call('XADD', 'stream', '*', 'field', 'value')
redis.call('SETRANGE', 'big-string', 600000, 'end')
for i = 1, 6000 do redis.call('RPUSH', 'big-list', redis.sha1hex(i) .. redis.sha1hex(-i)) end
for _, key in ipairs(redis.call('KEYS', '[^s]*')) do KEYS[#KEYS + 1] = key end
for _, key in ipairs(KEYS) do
  redis.call('RESTORE', key, math.max(0, redis.call('PTTL', key)), redis.call('DUMP', key), 'REPLACE', ARGV[1], ARGV[2])
end
return KEYS`;

describe.for(ALL_SERVERS.flatMap((server) => MOVERS.map((each) => ({ ...server, ...each }))))(
  'by $mover on $name',
  (server) => {
    test.skipIf(server.missing).for([
      ['allkeys-lru', 'IDLETIME', 86_400, 600],
      ['volatile-lfu', 'FREQ', 2, 0],
    ])('under %s, a moved and verified key keeps its %s', async ([policy, measure, value, drift]) => {
      const config = [`maxmemory-policy ${policy}`, 'lfu-decay-time 0'];
      const cluster = await bed.cluster({ nodes: 1, spares: 1, purpose: 'cache', redis: { ...server, config } });
      const [source, target] = cluster.servers;
      const keys = await source.admin.eval(BUILD, 2, 'string', 'stream', measure, value);

      await cluster.migrate({ addNodes: [target.node], removeNodes: ['n1'], mover: server.asked }, { verify: 'full' });

      expect(keys).toHaveLength(6);
      for (const key of keys) {
        // Redis 7.0 reads a clock that ticks once a second, and may be a tick behind.
        expect(await target.admin.object(measure, key), key).toBeGreaterThanOrEqual(value - Math.sign(drift));
        expect(await target.admin.object(measure, key), key).toBeLessThanOrEqual(value + drift);
      }
    });
  },
);
