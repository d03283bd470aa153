import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { promisify } from 'node:util';
import { ProxyProcess } from '@slotwise/cli/sandbox';
import { connect, connector } from '@slotwise/client';
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { expect, onTestFinished, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { providePython } from '../harness/client-programs.ts';
import { until } from '../harness/until.ts';
import { blocksOf, readPage, runBlock } from './manual.ts';

const STORY = 'From one full Redis to three';
const run = promisify(execFile);
const upTo = (count) => Array.from({ length: count }, (_, i) => i);

/** Repeats a step until the function that it gives is called, which rejects if a step failed. */
function repeat(step) {
  let isRunning = true;
  const ended = (async () => {
    while (isRunning) await step();
  })();
  ended.catch(() => {});
  return () => ((isRunning = false), ended);
}

test("the README's story takes one Redis with BullMQ, sessions and a Python client to three, under load", async () => {
  const bed = await Bed.start();
  onTestFinished(() => bed.stop());
  const servers = await Promise.all(['n1', 'n2', 'n3'].map((id) => bed.server(id, { password: 'secret' })));
  const readme = readPage('README.md', servers).replaceAll('http://127.0.0.1:7070', bed.coordinator.url);
  const [adopt, takeGroups, split] = blocksOf(readme, STORY);

  // Before Slotwise, the application leaves sessions and waiting jobs on its one Redis.
  const plain = new Redis(servers[0].url);
  const sessions = new Map(upTo(3000).map(() => [`sess:${randomUUID()}`, 0]));
  await Promise.all([...sessions].map(([key, visits]) => plain.set(key, visits, 'EX', 3600)));
  let jobs = 0;
  const earlier = new Queue('mail', { connection: plain });
  await earlier.addBulk(upTo(50).map(() => ({ name: 'send', data: jobs++ })));
  const overnight = await earlier.add('send', jobs++, { delay: 3_600_000 });
  await earlier.close();
  await plain.quit();

  const token = (await runBlock(bed.coordinator, adopt))[1].trim();
  const [code] = blocksOf(readme, STORY, 'js');
  const example = await run(process.execPath, ['--input-type=module', '-e', code], { env: { TOKEN: token } });
  expect(example.stdout).toBe('Ada\n');

  const access = { coordinator: bed.coordinator.url, cluster: 'app', token };
  const redis = await connect(access);
  const viaConnector = new Redis({ Connector: connector(access), maxRetriesPerRequest: null });
  const proxy = new ProxyProcess(access);
  bed.onStop(() => (redis.disconnect(), viaConnector.disconnect(), proxy.stop()));
  await proxy.start();

  const [done, errors] = [[], []];
  const queue = new Queue('mail', { connection: redis });
  const workers = [redis, viaConnector].map(
    (connection) => new Worker('mail', async ({ data }) => void done.push(data), { connection }),
  );
  for (const part of [queue, ...workers]) part.on('error', (error) => errors.push(error));
  const sessionKeys = [...sessions.keys()];
  let visits = 0;
  const stopLoad = repeat(async () => {
    await queue.add('send', jobs, { delay: jobs++ % 5 === 0 ? 20 : 0 });
    const key = sessionKeys[(visits++ * 7) % sessionKeys.length];
    sessions.set(key, sessions.get(key) + 1);
    expect(await redis.incr(key)).toBe(sessions.get(key));
    await until('the workers to keep up', () => jobs - done.length < 60);
  });
  const python = run(providePython(), ['test/adoption/orders.py', proxy.url]);
  bed.onStop(() => python.child.kill());

  await until('the trial to see every client', async () => {
    const seen = (await bed.api.getTrial({ name: 'app' })).commands.map(({ command }) => command);
    return ['EVAL', 'BRPOPLPUSH', 'MULTI'].every((command) => seen.includes(command));
  });
  await expect(runBlock(bed.coordinator, split)).rejects.toThrow();
  expect((await runBlock(bed.coordinator, takeGroups))[0]).toContain('All of them keep working after a split.');
  expect((await bed.api.getCluster({ name: 'app' })).keyMapping.groups).toEqual({
    bull: ['bull:*'],
    orders: ['orders:done', 'orders:new', 'orders:working'],
  });

  const jobsBefore = jobs;
  await runBlock(bed.coordinator, split);
  expect(jobs).toBeGreaterThan(jobsBefore);
  expect(redis.locate('bull:mail:wait').node).not.toBe('n1');
  const [jobsAtSplit, ordersAtSplit] = [jobs, await redis.llen('orders:done')];
  await until(
    'work to go on',
    async () => jobs > jobsAtSplit + 20 && (await redis.llen('orders:done')) > ordersAtSplit,
  );
  python.child.stdin.end();
  await stopLoad();
  await (await queue.getJob(overnight.id)).promote();
  await until('every job to complete', async () => (await queue.getCompletedCount()) === jobs);
  await Promise.all([queue, ...workers].map((part) => part.close()));

  expect(errors).toEqual([]);
  expect(done.sort((a, b) => a - b)).toEqual(upTo(jobs));
  const orders = Number((await python).stdout);
  expect((await redis.lrange('orders:done', 0, -1)).map(Number)).toEqual(upTo(orders));
  expect((await redis.mget(sessionKeys)).map(Number)).toEqual([...sessions.values()]);
  // KEYS needs no key rights, so it shows the names as they are stored on the sealed servers.
  const stored = await Promise.all(servers.map(({ admin }) => admin.keys('sess:*')));
  expect(stored.flat().sort()).toEqual(sessionKeys.sort());
  expect(Math.min(...stored.map((keys) => keys.length))).toBeGreaterThan(800);
});
