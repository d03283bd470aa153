import * as bullmq6 from 'bullmq';
import * as bullmq5 from 'bullmq5';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { blockedOn, during, moveEverySlot, PATIENT, times, useBed } from './support.ts';

const shared = useBed();
let cluster;

beforeAll(async () => void (cluster = await shared.bed.cluster({ nodes: 2 })));

describe.each([
  [5, bullmq5],
  [6, bullmq6],
])('BullMQ %i', (version, { FlowProducer, Queue, QueueEvents, Worker }) => {
  async function start(name, clientOptions, workerOptions) {
    const connection = await cluster.connect(clientOptions);
    const options = { connection, prefix: '{jobs}' };
    const [done, errors] = [[], []];
    const queue = new Queue(`${name}${version}`, options);
    const worker = new Worker(queue.name, async ({ data }) => (done.push(data), 2 * data), {
      ...options,
      ...workerOptions,
    });
    const events = new QueueEvents(queue.name, options);
    for (const part of [queue, worker, events]) {
      part.on('error', (error) => errors.push(error));
      onTestFinished(() => part.close());
      await part.waitUntilReady();
    }
    const owner = () => cluster.server(connection.locate('{jobs}').node);
    return { options, queue, worker, events, done, errors, owner };
  }

  test('runs each job once through a move, delayed jobs and flows too', async () => {
    const { options, queue, worker, events, done, errors } = await start('moving', PATIENT, { concurrency: 4 });
    const flows = new FlowProducer(options);
    let added = 0;
    const job = () => ({ name: 'job', queueName: queue.name, data: added++ });
    const step = async (caller) => {
      if (caller === 0) return flows.add({ ...job(), children: [job()] });
      const sent = await queue.add('job', job().data, { delay: caller === 1 ? 20 : 0 });
      expect(await sent.waitUntilFinished(events)).toBe(2 * sent.data);
    };
    await during(() => moveEverySlot(cluster), step, 3);
    await expect.poll(() => queue.getCompletedCount()).toBe(added);
    expect(done.sort((a, b) => a - b)).toEqual(times(added, Number));
    await Promise.all([flows.close(), worker.close(), events.close()]);
    expect(errors).toEqual([]);
  });

  test('lists its worker once, which works again after pause and resume', async () => {
    const { queue, worker, done, errors, owner } = await start('paused', PATIENT);
    await expect.poll(() => blockedOn(owner())).toBe(2);
    expect(await queue.getWorkersCount()).toBe(1);
    await worker.pause();
    await queue.add('job', 1);
    await worker.resume();
    await expect.poll(() => done).toEqual([1]);
    expect(errors).toEqual([]);
  });

  test('works again after its node has stalled for longer than every deadline', async () => {
    const { queue, done, errors, owner } = await start(
      'stalled',
      { commandTimeout: 1000 },
      { drainDelay: 0.2, runRetryDelay: 50, lockDuration: 2000, stalledInterval: 500, maxStalledCount: 100 },
    );
    const server = owner();
    server.signal('SIGSTOP');
    onTestFinished(() => server.signal('SIGCONT'));
    await expect.poll(() => errors.length).toBeGreaterThanOrEqual(2);
    server.signal('SIGCONT');
    await server.admin.ping();
    const patient = new Queue(queue.name, { connection: await cluster.connect(PATIENT), prefix: '{jobs}' });
    await patient.add('job', 1);
    await expect.poll(() => done).toContain(1);
  });
});
