// Each story catches calls in a failover in one exact way. It runs on the SDK as built, where the history must be clean,
// and on a copy with a planted bug, where the checker must object.
import * as slotwise from '@slotwise/client';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { until } from '../harness/until.ts';
import { startBed } from '../operations/setup.ts';
import { blockedOn, callsOf, PATIENT, relayTo } from '../sdk/support.ts';
import { History } from './history.ts';
import { sdkWith } from '../planted/sdk-bugs.ts';
import { Stage, untilHas } from './stage.ts';

const INCR = "return redis.call('incr', KEYS[1])";
const UNKNOWN = 'outcome-unknown';

const beds = {};
beforeAll(async () => {
  // The patient coordinator waits 15 s for a silent replica, which leaves the time to stage a story.
  [beds.patient, beds.usual] = await Promise.all([startBed({ SLOTWISE_DOWN_AFTER_MS: '30000' }), startBed()]);
});
afterAll(() => Promise.all(Object.values(beds).map((bed) => bed.stop())));

/** Adds to a counter with a command, a script and a transaction, and reads it in between. */
const mixedCalls = (history, client, key) =>
  Promise.all([
    history.add(key, () => client.incr(key)),
    history.count(client, key),
    history.add(key, () => client.eval(INCR, 1, key)),
    history.add(key, async () => (await client.multi().incr(key).exec())[0][1]),
  ]);

/** Blocks a flow, makes the calls, and kills the primary once `witness` has run them. */
const caughtBy = (flow, witness) =>
  async function ({ stage, client, history }) {
    await stage.block(flow);
    const calls = mixedCalls(history, client, 'k');
    if (witness !== undefined) await untilHas(stage.servers[witness], 'k', 3);
    await stage.failOver();
    return [...(await calls), await history.count(client, 'k')];
  };

/** A client that hears nothing from the coordinator or from n2 while `work` runs. */
async function deafClient({ stage, sdk }, options) {
  const relay = await relayTo(stage.cluster.bed, stage.cluster.bed.coordinator.port);
  const client = await stage.connect({ coordinator: `http://127.0.0.1:${relay.port}`, ...options }, sdk);
  async function whileDeaf(work) {
    const relays = [relay, stage.spare?.relay].filter(Boolean);
    for (const each of relays) Object.assign(each, { refusing: true }).cut();
    await work();
    for (const each of relays) each.refusing = false;
  }
  return { client, whileDeaf };
}

/** Has a server suffer when a request with this key reaches it, as if the command itself did that. */
function poison(stage, key, suffer) {
  for (const server of stage.servers) {
    server.onRequest = (chunk, link) => chunk.includes(key) && link.hold('request', suffer(server));
  }
}

const STORIES = {
  'writes that never reached the primary are sent again': { run: caughtBy('requests'), gives: [1, 1, 2, 3, 3] },

  'a message goes again with its batch, and so does a transaction that only reads': {
    async run({ stage, client }) {
      await stage.block('requests');
      const calls = Promise.all([client.publish('news', 1), client.set('k', 1), client.multi().get('k').exec()]);
      await stage.failOver();
      return calls;
    },
    gives: [0, 'OK', [[null, '1']]],
  },

  'writes that only the primary had are sent again': {
    run: caughtBy('replication', 0),
    gives: [1, 1, 2, 3, 3],
    bug: 'acknowledges a write that the new primary lacks',
    breaks: 'stale-read',
  },

  'writes that the replica had and never confirmed are acknowledged': {
    run: caughtBy('confirmations', 1),
    gives: [1, 1, 2, 3, 3],
    bug: 'sends a call past a later write',
    breaks: 'reordered',
  },

  'writes that the replica had and whose replies were lost are unknown': {
    run: caughtBy('replies', 1),
    gives: [UNKNOWN, 'connection-lost', UNKNOWN, UNKNOWN, 3],
    mayFail: () => true,
    bug: 'sends a write that the new primary has',
    breaks: 'doubled-write',
  },

  'a pop on a full server is applied once': {
    async run({ stage, client, history }) {
      const queue = (verb, make) => history.record({ kind: 'queue', verb, key: 'q' }, make);
      for (const arg of ['a', 'b', 'c'])
        await history.record({ kind: 'queue', verb: 'add', key: 'q', arg }, () => client.rpush('q', arg));
      for (const { admin } of stage.servers) await admin.config('SET', 'maxmemory', 1);
      await stage.block('confirmations');
      const popped = queue('take', () => client.lpop('q'));
      await until('the replica to pop', async () => (await stage.servers[1].admin.llen('q')) === 2);
      await stage.failOver();
      return [await popped, await queue('read', () => client.lrange('q', 0, -1))];
    },
    gives: ['a', ['b', 'c']],
    bug: 'does not mark on a full server',
    breaks: 'lost-write',
  },

  'a blocking pop that never reached the primary is sent again': {
    async run({ stage, client }) {
      await client.rpush('q', 'a', 'b');
      await client.blpop('q', 0);
      const primary = await stage.block('requests');
      const sent = new Promise((resolve) => (primary.onRequest = (chunk) => chunk.includes('blpop') && resolve()));
      const popped = client.blpop('q', 0);
      await sent;
      await stage.failOver();
      return popped;
    },
    gives: ['q', 'b'],
  },

  'a blocked pop that only the primary served gives its element once': {
    async run({ stage, client }) {
      const popped = client.blpop('q', 0);
      const [primary, replica] = stage.servers;
      await until('the pop to block', () => blockedOn(primary));
      await client.set('replicated', 1);
      await stage.block('replication');
      const pushed = client.rpush('q', 'a');
      await until('the pop to be served', () => callsOf(primary, 'rpush'));
      await until('its reply to be held', async () =>
        /cmd=wait.*\n[^]*cmd=wait/.test(await primary.admin.client('LIST')),
      );
      await stage.failOver();
      return [await pushed, await popped, await replica.admin.llen('q')];
    },
    gives: [1, ['q', 'a'], 0],
  },

  'a blocked move that the replica has, and whose reply was lost, is not made again': {
    async run({ stage, client }) {
      const [primary, replica] = stage.servers;
      const moved = client.blmove('{q}a', '{q}b', 'LEFT', 'RIGHT', 0).catch(({ code }) => code);
      await until('the move to block', () => blockedOn(primary));
      await client.set('replicated', 1);
      await stage.block('replies');
      await primary.admin.rpush('{q}a', 'first', 'second');
      await until('the replica to have the move', () => replica.admin.llen('{q}b'));
      await stage.failOver();
      return [await moved, await replica.admin.lrange('{q}b', 0, -1)];
    },
    gives: [UNKNOWN, ['first']],
  },

  'a write whose slot has moved is not sent again': {
    stage: { spare: true },
    async run({ stage, client, history }) {
      const key = await stage.keyOn('n1', 'k');
      const primary = await stage.block('replication');
      const call = history.add(key, () => client.incr(key));
      await untilHas(primary, key, 1);
      await stage.moveKey(key, 'n2');
      await stage.failOver();
      return [await call, await history.count(client, key)];
    },
    gives: [UNKNOWN, 1],
    bug: "sends a write to its slot's new owner",
    breaks: 'doubled-write',
  },

  'nor is one whose slot left and came back unseen': {
    stage: { spare: true },
    async run({ stage, sdk, history }) {
      const { client, whileDeaf } = await deafClient({ stage, sdk });
      const key = await stage.keyOn('n1', 'k');
      const primary = await stage.block('replication');
      const call = history.add(key, () => client.incr(key));
      await untilHas(primary, key, 1);
      await whileDeaf(async () => {
        primary.relay.refusing = true;
        for (const link of primary.links.all) if (!primary.links.replicas.has(link)) link.cut();
        const away = await stage.moveKey(key, 'n2');
        await stage.failOver();
        await stage.cluster.waitFor(away);
        await stage.recover();
        await stage.moveKey(key, 'n1');
      });
      return [await call, await history.count(client, key)];
    },
    gives: [UNKNOWN, 1],
    bug: 'misses that a slot left and came back',
    breaks: 'doubled-write',
  },

  'the batch that may have hung the primary is not sent again, and later ones are': {
    bed: 'usual',
    async run({ stage, client, history }) {
      const suffering = [];
      poison(stage, 'poison', (server) => (suffering.push(server), server.signal('SIGSTOP')));
      const poisoned = history.add('poison', () => client.incr('poison'));
      await until('the primary to hang', () => suffering.length > 0);
      const later = history.add('k', () => client.incr('k'));
      await stage.untilReplaced(stage.servers[0]);
      return outcomesOf(poisoned, later, () => suffering.length > 1, client);
    },
    gives: [UNKNOWN, 1],
    mayFail: ({ key }) => key === 'poison',
    bug: 'sends the batch that hung the primary',
    breaks: 'application-error',
  },

  'nor is any of the batches that queued behind one WAIT when the primary hung': {
    bed: 'usual',
    async run({ stage, client }) {
      const [primary] = stage.servers;
      const outcomeOf = (key) => client.incr(key).catch(({ code }) => code);
      const calls = [];
      const send = async (key) => {
        const sent = new Promise((resolve) => (primary.onRequest = (chunk) => chunk.includes(key) && resolve()));
        calls.push(outcomeOf(key));
        await sent;
      };
      // The first batch is answered at once, and the reply to its WAIT never arrives.
      await stage.block('replication');
      const { inspect } = primary.relay;
      const answered = new Promise((resolve) => {
        primary.relay.inspect = (chunk, direction, link) => {
          inspect(chunk, direction, link);
          if (direction !== 'reply' || !primary.links.clients.has(link) || !chunk.includes(':1\r\n')) return;
          setImmediate(() => resolve(void link.hold('reply', new Promise(() => {}))));
        };
      });
      await send('answered');
      await answered;
      await send('second');
      await send('third');
      primary.signal('SIGSTOP');
      await stage.untilReplaced(primary);
      return Promise.all(calls);
    },
    gives: [1, UNKNOWN, UNKNOWN],
  },

  'a write that two failovers in a row have caught is not sent a third time': {
    stage: { replicas: 2 },
    async run({ stage, sdk, history }) {
      const { client, whileDeaf } = await deafClient({ stage, sdk });
      let victims = 0;
      poison(stage, 'poison', (server) => (victims++, server.kill().then(() => server.relay.cut())));
      let poisoned;
      // The client learns of the first failover only once the next primary can fail over too.
      await whileDeaf(async () => {
        poisoned = history.add('poison', () => client.incr('poison'));
        await stage.untilReplaced(stage.servers[0]);
        await stage.untilProtected();
      });
      const later = poisoned.then(() => history.add('k', () => client.incr('k')));
      return [...(await outcomesOf(poisoned, later, () => victims > 2, client)), victims];
    },
    gives: [UNKNOWN, 1, 2],
    mayFail: ({ key }) => key === 'poison',
    bug: 'sends a write a third time',
    breaks: 'application-error',
  },

  'a write that has timed out is not sent again': {
    async run({ stage, sdk, client, history }) {
      const deaf = await deafClient({ stage, sdk }, { commandTimeout: 4000 });
      await stage.block('requests');
      const old = history.write(deaf.client, 'k', 'deaf');
      await deaf.whileDeaf(async () => {
        await stage.failOver();
        await old;
        await history.write(client, 'k');
      });
      await until('the client to return', () => deaf.client.get('k').then(Boolean, () => false));
      return [await old, await history.read(client, 'k')];
    },
    gives: [UNKNOWN, '#1'],
    bug: 'sends a write that has failed',
    breaks: 'stale-read',
  },

  'a write whose client has left, and repeats it on another connection, is not sent again': {
    async run({ stage, sdk, history }) {
      const Connector = sdk.connector({ ...(await stage.cluster.access()), ...PATIENT });
      const [first, second] = [new Redis({ Connector }), new Redis({ Connector })];
      stage.onStop(() => second.disconnect());
      await Promise.all([first.set('first', 1), second.ping()]);
      const primary = await stage.block('replication');
      const added = await history.add('k', async () => {
        first.incr('k').catch(() => {});
        await untilHas(primary, 'k', 1);
        first.disconnect();
        await stage.failOver();
        return second.incr('k');
      });
      return [added, await history.count(second, 'k')];
    },
    gives: [1, 1],
    bug: 'sends a write of a closed session',
    breaks: 'doubled-write',
  },
};

/** The outcomes of two calls. If the poison strikes once too often nothing answers them, so their client is closed. */
async function outcomesOf(poisoned, later, hasStruckAgain, client) {
  let isOver = false;
  const outcomes = Promise.all([poisoned, later]).finally(() => (isOver = true));
  await until('the calls to end', () => isOver || hasStruckAgain());
  if (!isOver) client.disconnect();
  return outcomes;
}

async function play(story, sdk) {
  const stage = await Stage.start(beds[story.bed ?? 'patient'], story.stage);
  try {
    const history = new History();
    const outcome = await story.run({ stage, sdk, history, client: await stage.connect({}, sdk) });
    return { outcome, broken: history.violations(story.mayFail).map(({ rule }) => rule) };
  } finally {
    await stage.stop();
  }
}

describe.concurrent.each(Object.entries(STORIES))('%s', (_, story) => {
  test('as built', async () => {
    expect(await play(story, slotwise)).toEqual({ outcome: story.gives, broken: [] });
  });

  if (!story.bug) return;
  test(`the checker catches an SDK that ${story.bug}`, async () => {
    expect((await play(story, sdkWith(story.bug))).broken).toContain(story.breaks);
  });
});
