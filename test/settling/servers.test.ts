import { afterAll, beforeAll, expect, test } from 'vitest';
import { ALL_SERVERS } from '../harness/newer-servers.ts';
import { until } from '../harness/until.ts';
import { startBed } from '../operations/setup.ts';
import { blockedOn, failureOf } from '../sdk/support.ts';
import { Stage, untilHas } from './stage.ts';

/** A connection keeps its marks and its count in its own database. */
const DB = 2;

let bed;
beforeAll(async () => void (bed = await startBed({ SLOTWISE_DOWN_AFTER_MS: '30000' })));
afterAll(() => bed.stop());

test.concurrent.for(ALL_SERVERS)(
  'on $name, each reply reaches its call whatever is refused',
  async (server, context) => {
    context.skip(server.missing);
    const keyMapping = { type: 'crc16', spread: { [DB]: [] } };
    const stage = await Stage.start(bed, {
      executable: server.executable,
      config: ['busy-reply-threshold 1'],
      keyMapping,
    });
    const client = await stage.connect({ db: DB });
    const [primary] = stage.servers;
    const { admin } = primary;
    await admin.select(DB);
    expect((await admin.keys('slotwise:*')).sort()).toEqual(['slotwise:marks', 'slotwise:position']);
    let count = 0;
    const calls = () => Promise.all([client.incr('k'), client.get('k')]);
    const expectCounted = async (replies) => expect(await replies).toEqual([++count, String(count)]);

    await admin.client('PAUSE', 60_000, 'WRITE');
    const paused = calls();
    await until('the batch to be paused', () => blockedOn(primary));
    await admin.client('UNPAUSE');
    await expectCounted(paused);

    const looping = admin.duplicate();
    const ended = failureOf(looping.eval('while true do end', 0)).finally(() => looping.disconnect());
    await until('the server to be busy', () => admin.ping().then(() => false, Boolean));
    expect((await failureOf(calls())).code).toBe('BUSY');
    await Promise.all([admin.script('KILL'), ended]);
    await expectCounted(calls());

    const { user } = await stage.node();
    await admin.acl('SETUSER', user, '-unwatch');
    await expectCounted(calls());

    await stage.block('replication');
    const caught = calls();
    await untilHas(primary, 'k', count + 1);
    await stage.failOver();
    await expectCounted(caught);
  },
);
