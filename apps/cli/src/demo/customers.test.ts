import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { RedisProcess } from '../sandbox/index.ts';
import { Customers } from './customers.ts';

test('the demo notices a vanished key, an undone update, a doubled count and a failed call', async () => {
  const server = await new RedisProcess().start();
  const redis = new Redis(server.url);
  onTestFinished(() => (redis.disconnect(), server.stop()));
  const customers = new Customers(redis, 1500);
  await customers.load(() => {});
  const before = await redis.get('customer:1200');
  await Promise.all([customers.update(1200), customers.countClaim(7), customers.read(3)]);
  await customers.audit();
  expect(customers.tally).toMatchObject({ calls: 3, errors: 0, misses: 0, lostWrites: 0 });

  await redis.multi().del('customer:5').set('customer:1200', before).incr('claims:7').set('claims:8', 'text').exec();
  await customers.countClaim(8);
  await customers.audit();
  expect(customers.tally).toMatchObject({ errors: 1, misses: 1, lostWrites: 2 });
});
