import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ServerProcess } from '@slotwise/cli/sandbox';
import { Queue, Worker } from 'bullmq';
import { expect, onTestFinished, test } from 'vitest';
import { provideCelery, provideSidekiq } from '../harness/client-programs.ts';
import { until } from '../harness/until.ts';
import { startBed } from '../operations/setup.ts';
import { during, times } from '../sdk/support.ts';
import { Stage } from './stage.ts';

const FAILOVERS = 5;
/** Each worker is kept this far behind, so that it always has work. */
const BACKLOG = 10;
const JOB_EVERY_MS = 10;

async function startProcess(bed, launch) {
  const worker = new ServerProcess(() => launch);
  bed.onStop(() => worker.stop());
  return worker.start();
}

async function celery(bed, redis, url) {
  const worker = await startProcess(bed, {
    command: provideCelery(),
    args: ['-m', 'celery', '-A', 'celery_app', 'worker', '--pool', 'solo', '--without-mingle', '--loglevel', 'INFO'],
    env: { REDIS_URL: url, PYTHONPATH: join(import.meta.dirname, '../adoption'), PYTHONDONTWRITEBYTECODE: '1' },
    ready: / ready\./,
  });
  const message = (number, id = randomUUID()) => ({
    body: btoa(JSON.stringify([[number], {}, {}])),
    'content-type': 'application/json',
    'content-encoding': 'utf-8',
    headers: { task: 'note', id },
    properties: { body_encoding: 'base64', delivery_tag: id, delivery_info: { exchange: '', routing_key: 'celery' } },
  });
  return {
    noted: 'noted',
    send: (number) => redis.lpush('celery', JSON.stringify(message(number))),
    troubles: () => worker.output.match(/.*(ERROR|CRITICAL).*/g) ?? [],
  };
}

async function sidekiq(bed, redis, url) {
  const worker = await startProcess(bed, {
    command: provideSidekiq(),
    args: ['-S', 'sidekiq', '--require', join(import.meta.dirname, 'sidekiq_app.rb'), '--concurrency', '2'],
    env: { REDIS_URL: url },
    ready: /is ready/,
  });
  const job = (number) => ({ class: 'Note', args: [number], queue: 'default', jid: randomUUID() });
  return {
    noted: 'sidekiq:noted',
    send: (number) => redis.lpush('queue:default', JSON.stringify(job(number))),
    troubles: () => worker.output.match(/.*(ERROR|WARN: ).*/g) ?? [],
  };
}

function bullmq(_bed, redis) {
  const options = { connection: redis, prefix: '{jobs}' };
  const queue = new Queue('notes', options);
  const worker = new Worker('notes', ({ data }) => redis.rpush('bullmq:noted', data), options);
  const errors = [];
  for (const part of [queue, worker]) part.on('error', ({ message }) => errors.push(message));
  onTestFinished(() => Promise.all([worker.close(true), queue.close()]));
  return { noted: 'bullmq:noted', send: (number) => queue.add('note', number), troubles: () => errors };
}

test('busy Celery, Sidekiq and BullMQ workers live through five failovers, and run each job once', async () => {
  const bed = await startBed({ SLOTWISE_DOWN_AFTER_MS: '6000' });
  onTestFinished(() => bed.stop());
  const stage = await Stage.start(bed, { config: ['enable-debug-command yes'], trial: true });
  const [redis, { url }] = await Promise.all([stage.connect(), stage.cluster.proxy()]);
  const workers = await Promise.all([celery, sidekiq, bullmq].map((start) => start(bed, redis, url)));
  const sent = workers.map(() => 0);
  const done = () => Promise.all(workers.map(({ noted }) => redis.llen(noted)));

  async function feed(index) {
    if (sent[index] - (await redis.llen(workers[index].noted)) < BACKLOG) await workers[index].send(++sent[index]);
    await sleep(JOB_EVERY_MS);
  }
  async function strike() {
    for (let count = 0; count < FAILOVERS; count++) {
      const before = await done();
      await until('each worker to run jobs', async () => (await done()).every((jobs, i) => jobs > before[i] + 3));
      // The primary stops between two turns of its loop, so no write is on the replica with its reply still unsent.
      const { admin } = await stage.primary();
      const stopped = admin.duplicate({ retryStrategy: null }).on('error', () => {});
      stopped.debug('SLEEP', 60).catch(() => {});
      await until('the primary to stop', () => Promise.race([admin.ping().then(() => false), sleep(200, true)]));
      await stage.failOver();
      await stage.recover();
    }
  }
  await during(strike, feed, workers.length);

  await expect.poll(done).toEqual(sent);
  for (const [index, { noted, troubles }] of workers.entries()) {
    const numbers = (await redis.lrange(noted, 0, -1)).map(Number).sort((a, b) => a - b);
    expect([numbers, troubles()]).toEqual([times(sent[index], (i) => i + 1), []]);
  }
});
