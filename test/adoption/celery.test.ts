import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { ServerProcess } from '@slotwise/cli/sandbox';
import { expect, onTestFinished, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { provideCelery } from '../harness/client-programs.ts';
import { until } from '../harness/until.ts';

test('Celery runs each task once through a split, with the group that a trial proposes', async () => {
  const bed = await Bed.start();
  onTestFinished(() => bed.stop());
  const cluster = await bed.cluster({ nodes: 1, spares: 1, trial: true });
  const { name } = cluster;
  const [proxy, redis] = await Promise.all([cluster.proxy(), cluster.connect()]);
  const env = {
    REDIS_URL: proxy.url,
    PYTHONPATH: import.meta.dirname,
    PYTHONDONTWRITEBYTECODE: '1',
    PYTHONUNBUFFERED: '1',
  };
  const worker = new ServerProcess(() => ({
    command: provideCelery(),
    args: ['-m', 'celery', '-A', 'celery_app', 'worker', '--pool', 'solo', '--loglevel', 'INFO'],
    env,
    ready: / ready\./,
  }));
  bed.onStop(() => worker.stop());
  await worker.start();

  async function send(from, to) {
    const sending = promisify(execFile)(provideCelery(), ['-m', 'celery_app', from, to], { env });
    bed.onStop(() => sending.child.kill());
    return Number((await sending).stdout);
  }
  expect(await send('0', '10')).toBe(90);
  const trial = () => bed.api.getTrial({ name });
  await until('the trial to see a task', async () =>
    (await trial()).commands.some(({ keys }) => keys.includes('unacked')),
  );
  const { commands, suggestedGroups } = await trial();
  expect(commands.filter(({ status }) => status !== 'needs-group')).toEqual([]);
  expect(suggestedGroups).toEqual({ celery: ['*.pidbox*', 'celery', 'celery???', 'celeryev.*', 'unacked*'] });
  await bed.api.updateCluster({ name, body: { keyMapping: { type: 'crc16', groups: suggestedGroups } } });

  const sent = send('10', '100');
  await until('tasks to flow', async () => (await redis.llen('noted')) > 10);
  const moves = [{ slots: String((await cluster.locate('celery')).slot), to: 'n2' }];
  await cluster.migrate({ addNodes: [cluster.server('n2').node], moves });
  expect(await sent).toBe(9900 - 90);
  expect(await send('100', '101')).toBe(200);
  const noted = await redis.lrange('noted', 0, -1);
  expect([noted.length, new Set(noted).size]).toEqual([101, 101]);
  await worker.kill('SIGTERM');
  expect(worker.output).not.toMatch(/ERROR|CRITICAL|CROSSSLOT/);
});
