import { RedisProcess } from '@slotwise/cli/sandbox';
import { createKeyMapper } from '@slotwise/placement';
import fc from 'fast-check';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, test } from 'vitest';

let server, redis;
beforeAll(async () => {
  server = await new RedisProcess({ config: ['cluster-enabled yes'] }).start();
  redis = new Redis(server.url);
});
afterAll(() => (redis.disconnect(), server.stop()));

const braces = fc.constantFrom('{', '}');
const anyByte = fc.oneof(fc.nat(255), fc.constantFrom(0x7b, 0x7d, 0));

test.each([
  ['ASCII', fc.string({ unit: fc.oneof(braces, fc.constantFrom(...'abc:019 \0')) })],
  [
    'Unicode',
    fc.string({ unit: fc.oneof(braces, fc.string({ unit: 'binary', maxLength: 3 }), fc.constant('\ud83d')) }),
  ],
  ['long', fc.string({ unit: fc.constantFrom('{', '}', 'x'.repeat(85), '漢'.repeat(43), 'y') })],
  ['binary', fc.array(anyByte, { maxLength: 40, size: 'max' }).map((bytes) => Buffer.from(bytes))],
])('slots of %s keys agree with CLUSTER KEYSLOT', async (_, arbitrary) => {
  const keys = fc.sample(arbitrary, { seed: 1, numRuns: 5000 });
  const slots = await Promise.all(keys.map((key) => redis.call('CLUSTER', 'KEYSLOT', key)));
  const { slotOf } = createKeyMapper();
  expect(keys.filter((key, i) => slotOf(key) !== slots[i] || slotOf(Buffer.from(key)) !== slots[i])).toEqual([]);
});
