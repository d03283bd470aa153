// Failovers at random instants under the history checker. SLOTWISE_TEST_SEED and SLOTWISE_TEST_ROUNDS give other runs.
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { diceOf } from '../faults/dice.ts';
import { until } from '../harness/until.ts';
import { startBed } from '../operations/setup.ts';
import { during, times } from '../sdk/support.ts';
import { History } from './history.ts';
import { Stage } from './stage.ts';

const SEED = Number(process.env.SLOTWISE_TEST_SEED ?? 1);
const ROUNDS = Number(process.env.SLOTWISE_TEST_ROUNDS ?? 1);
const SESSIONS = 8;
const TAGS = ['{b}', '{f}', '{c}', '{a}'];
const INCR_WHEN_FULL = "#!lua flags=allow-oom\nreturn redis.call('incr', KEYS[1])";

/** A read may show another connection's write that a failover then undoes, so the SDK and the proxy share no key. */
function callsOf(history, { redis, client, keys }) {
  const tally = (replies) => ({ count: Number(replies[0][1]), length: replies[1][1] });
  const ledger = (verb, key, make) =>
    history.record({ kind: 'ledger', verb, key, client }, async (id) => tally(await make(id).exec()));
  return [
    (tag) => history.add(tag + keys, () => redis.incr(tag + keys), client),
    (tag) => history.add(tag + keys, () => redis.eval(INCR_WHEN_FULL, 1, tag + keys), client),
    (tag) => history.count(redis, tag + keys, client),
    (tag) => history.write(redis, `${tag}${keys}:value`, client),
    (tag) => history.read(redis, `${tag}${keys}:value`, client),
    (tag, key = `${tag}${keys}:ledger`) => ledger('add', key, (id) => redis.multi().incr(key).rpush(`${key}s`, id)),
  ];
}

/** Each ends with the primary's death. `pause` waits for a random moment. */
const FAULTS = {
  kill: (stage) => stage.failOver(),
  ...Object.fromEntries(
    ['replication', 'confirmations', 'requests', 'replies'].map((flow) => [
      `block ${flow}`,
      (stage, pause) => stage.block(flow).then(pause).then(stage.failOver.bind(stage)),
    ]),
  ),
  async partition(stage, pause) {
    const heal = (await stage.primary()).relay.partition();
    await pause();
    await stage.failOver().finally(heal);
  },
  async 'two in a row'(stage, pause) {
    await FAULTS['block replication'](stage, pause);
    await stage.untilProtected();
    await stage.failOver();
  },
  async migration(stage, pause, dice) {
    const { slot, node } = await stage.cluster.locate(dice.pick(TAGS));
    const moves = [{ slots: String(slot), to: node === 'n1' ? 'n2' : 'n1' }];
    const migration = await stage.cluster.start({ moves, accept: ['durability'] });
    await FAULTS['block replication'](stage, pause);
    await stage.recover();
    await stage.cluster.waitFor(migration);
  },
  async 'full server'(stage, pause, _dice, fill) {
    await fill(true);
    await FAULTS['block replication'](stage, pause);
    await fill(false);
  },
};

test(`no write is lost, applied twice or reordered (seed ${SEED})`, { timeout: 120_000 * ROUNDS }, async () => {
  const bed = await startBed({ SLOTWISE_DOWN_AFTER_MS: '6000' });
  onTestFinished(() => bed.stop());
  const stage = await Stage.start(bed, { replicas: 2, spare: true });
  const [sdk, proxy] = await Promise.all([stage.connect(), stage.cluster.proxy()]);
  const sessions = times(SESSIONS, () => new Redis(proxy.url).on('error', () => {}));
  bed.onStop(() => sessions.forEach((session) => session.disconnect()));
  const [history, dice] = [new History(), diceOf(SEED)];
  const callers = [
    ...times(2, () => ({ redis: sdk, client: 'sdk', keys: 'sdk' })),
    ...sessions.map((redis, index) => ({ redis, client: `session${index}`, keys: 'proxy' })),
  ].map((caller) => callsOf(history, caller));

  // A full server refuses most of the calls, so meanwhile only the script, which may run there, and reads are made.
  let [isFull, busy] = [false, 0];
  async function fill(wanted) {
    isFull ||= wanted;
    await until('the other calls to end', () => busy === 0 || !wanted);
    const running = stage.servers.filter(({ running }) => running);
    for (const { admin } of running) await admin.config('SET', 'maxmemory', Number(wanted));
    isFull = wanted;
  }
  async function step(caller) {
    const [calls, weight] = isFull ? [callers[caller].slice(1, 3), 0] : [callers[caller], 1];
    busy += weight;
    await Promise.all(times(3, () => dice.pick(calls)(dice.pick(TAGS))));
    busy -= weight;
    await sleep(dice.pick([5, 15, 30]));
  }
  const pause = () => sleep(dice.pick([0, 10, 40, 120]));
  async function strike() {
    for (const fault of times(ROUNDS, () => Object.values(FAULTS)).flat()) {
      await pause();
      await fault(stage, pause, dice, fill);
      await stage.recover();
    }
  }
  await during(strike, step, callers.length);

  for (const { kind, key } of new Map(history.calls.map((call) => [call.key, call])).values()) {
    if (kind === 'counter') await history.count(sdk, key, 'auditor');
    if (kind === 'register') await history.read(sdk, key, 'auditor');
    if (kind !== 'ledger') continue;
    await history.record({ kind, verb: 'read', key, client: 'auditor' }, async () => {
      const items = await sdk.lrange(`${key}s`, 0, -1);
      return { count: Number(await sdk.get(key)), length: items.length, items };
    });
  }
  const failed = history.calls.filter(({ error }) => error).length;
  console.info(`${history.calls.length} calls, of which ${failed} failed.`);
  // A read fails if a later write on its slot is in doubt.
  const mayFail = ({ verb, error }) => error.code === (verb === 'read' ? 'connection-lost' : 'outcome-unknown');
  expect(history.violations(mayFail).slice(0, 3)).toEqual([]);
});
