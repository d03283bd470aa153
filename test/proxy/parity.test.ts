import { connector } from '@slotwise/client';
import { Redis } from 'ioredis';
import { beforeAll, describe, expect, test } from 'vitest';
import { outcomeOf, SUITE } from '../sdk/command-suite.ts';
import { PATIENT, relayTo, useBed } from '../sdk/support.ts';
import { RawClient } from './raw-client.ts';

const shared = useBed();

/** An ioredis client, with the bytes that it has received since it was last asked for them. */
async function tapped(url, protocol) {
  const { port, username, password } = new URL(url);
  const relay = await relayTo(shared.bed, Number(port));
  const redis = new Redis({ port: relay.port, host: '127.0.0.1', username, password, protocol });
  shared.bed.onStop(() => redis.disconnect());
  await redis.ping();
  const chunks = [];
  relay.inspect = (chunk, direction) => direction === 'reply' && chunks.push(chunk);
  return { redis, takeBytes: () => Buffer.concat(chunks.splice(0)).toString('latin1') };
}

/** A node finds a wrong number of arguments only when the whole transaction reaches it. session.test.ts covers that. */
const isRefusedInTransaction = (outcome) => outcome.error?.previousErrors !== undefined;

describe.each([2, 3])('in RESP%i', (protocol) => {
  let lone, proxy, reference, proxied, inProcess;

  beforeAll(async () => {
    const { bed } = shared;
    const [first, second] = await Promise.all([bed.cluster(), bed.cluster({ nodes: 2 })]);
    [lone, proxy] = await Promise.all([bed.server('lone'), first.proxy({ args: ['--command-timeout', '100000'] })]);
    [reference, proxied] = await Promise.all([tapped(lone.url, protocol), tapped(proxy.url, protocol)]);
    inProcess = new Redis({ Connector: connector({ ...(await second.access()), ...PATIENT }), protocol });
    bed.onStop(() => inProcess.disconnect());
  });

  test.each(Object.entries(SUITE))(
    'the proxy sends the bytes of one Redis, and the connector agrees, on %s',
    async (name, steps) => {
      for (const [index, step] of steps.entries()) {
        const expected = await outcomeOf(step, reference.redis);
        const outcomes = [await outcomeOf(step, proxied.redis), await outcomeOf(step, inProcess)];
        const [bytes, expectedBytes] = [proxied.takeBytes(), reference.takeBytes()];
        if (isRefusedInTransaction(expected)) {
          for (const { error } of outcomes)
            expect.soft(error.message).toContain(expected.error.previousErrors[0].message);
          continue;
        }
        expect.soft(outcomes, `step ${index}`).toEqual([expected, expected]);
        // Keys come in no particular order.
        if (name !== 'the whole keyspace') expect.soft(bytes, `step ${index}`).toBe(expectedBytes);
      }
    },
  );

  test('the commands that a session answers itself have the bytes of one Redis', async () => {
    const { username, password } = new URL(lone.url);
    const clients = [
      await RawClient.open(shared.bed, lone.port),
      await RawClient.open(shared.bed, proxy.port, proxy.token),
    ];
    if (password) await clients[0].ask(['AUTH', username || 'default', password]);
    const requests = `
      PING; PING hi; PING a b; SELECT 0; SELECT; CLIENT GETNAME; CLIENT SETNAME web; CLIENT GETNAME; CLIENT SETNAME
      CLIENT SETNAME é; CLIENT TRACKING OFF; HELLO 4; HELLO x; HELLO 3 nonsense; AUTH; CONFIG GET appendonly
      CONFIG GET maxmemory-pol?cy; CONFIG GET absent; COMMAND COUNT; COMMAND GETKEYS SET a b; INFO cluster
      EXEC; DISCARD; MULTI; MULTI; WATCH w; SET w 1; PING; EXEC; MULTI; SET w 2; DISCARD; GET w; WATCH; UNWATCH
      WATCH w; WATCH {w}2; SET {w}2 x; MULTI; INCR w; EXEC; WATCH w; SET w 5; UNWATCH; MULTI; INCR w; EXEC
      WATCH w; GET w; MULTI; INCR w; EXEC; BLPOP none 0.01; BLMOVE {n}a {n}b LEFT LEFT 0.01; MGET none1 w none2
      UNSUBSCRIBE; SUBSCRIBE; SUBSCRIBE a; SUBSCRIBE a; PSUBSCRIBE p*; SSUBSCRIBE s; PING; PING x; GET w; UNSUBSCRIBE
      PUNSUBSCRIBE other; PUNSUBSCRIBE; SUNSUBSCRIBE s; GET w; MULTI; RESET`
      .trim()
      .split(/\s*[;\n]\s*/);
    const [expected, replies] = await Promise.all(
      clients.map(async (client) => (await client.ask(`HELLO ${protocol}`), client.pipeline(requests))),
    );
    const paired = (each) => requests.map((request, index) => [request, each[index]]);
    expect(paired(replies)).toEqual(paired(expected));
  });
});
