// Django, Celery, RQ, Sidekiq and BullMQ at work on one Redis. Each job notes its number in a list.
import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { ServerProcess } from '@slotwise/cli/sandbox';
import { connect, connector } from '@slotwise/client';
import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { expect } from 'vitest';
import { providePythonFrameworks, provideSidekiq } from '../harness/client-programs.ts';
import { until } from '../harness/until.ts';

const upTo = (count) => Array.from({ length: count }, (_, i) => i);
const sorted = (numbers) => numbers.map(Number).sort((a, b) => a - b);
const firstLink = (queue) => JSON.stringify({ class: 'Link', args: [queue, 0], queue, jid: randomUUID() });

export class Frameworks {
  #sidekiqs = [];
  #bull = { queues: [], workers: [], errors: [], done: [], sent: 0, isSending: true };
  #printed = { out: '', err: '' };

  /** `databases` has a number for each of `cache`, `sessions`, `celery`, `rq`, `sidekiq` and `bullmq`. */
  constructor(bed, databases) {
    Object.assign(this, { bed, databases });
  }

  /** Leaves cached pages, sessions and waiting jobs on a server that Slotwise does not know yet. */
  async leaveData({ password, port }) {
    const url = `redis://:${password}@127.0.0.1:${port}`;
    const args = ['-B', join(import.meta.dirname, 'frameworks.py'), url, JSON.stringify(this.databases)];
    // It has a process group of its own, so that its workers can be ended with it.
    this.python = spawn(providePythonFrameworks(), args, { detached: true });
    this.ended = once(this.python, 'close');
    this.bed.onStop(() => this.python.exitCode === null && process.kill(-this.python.pid, 'SIGKILL'));
    this.python.stdout.on('data', (text) => (this.#printed.out += text));
    this.python.stderr.on('data', (text) => (this.#printed.err += text));

    const plain = new Redis(url, { db: this.databases.bullmq });
    const queue = new Queue('default', { connection: plain });
    await queue.addBulk(upTo(20).map(() => ({ name: 'note', data: this.#bull.sent++ })));
    await queue.close();
    await plain.multi().select(this.databases.sidekiq).lpush('queue:default', firstLink('default')).exec();
    await plain.quit();
    await this.#until('the data to be there', () => this.#printed.out !== '');
  }

  /** Starts all clients: BullMQ through the SDK and the connector, and the others through the proxy at `url`. */
  async start(url, access) {
    Object.assign(this, { url, clients: {} });
    this.python.stdin.write(`${url}\n`);
    for (const system of ['celery', 'rq', 'sidekiq', 'bullmq']) {
      this.clients[system] = await connect({ ...access, db: this.databases[system] });
    }
    const viaConnector = new Redis({
      Connector: connector(access),
      db: this.databases.bullmq,
      maxRetriesPerRequest: null,
    });
    this.connections = [this.clients.bullmq, viaConnector];
    this.bed.onStop(() => [viaConnector, ...Object.values(this.clients)].forEach((client) => client.disconnect()));
    await this.#addHost('web-1', 'default');
    this.sending = this.#sendToBull();
    this.sending.catch(() => {});
    await this.progress();
  }

  /** Adds workers on a host, and for a queue, that no trial has seen. */
  async addNewHost() {
    this.python.stdin.write('\n');
    await this.clients.sidekiq.lpush('queue:video', firstLink('video'));
    await this.#addHost('7f3c9e1a52b8', 'video');
    const hosts = async () => (await this.clients.sidekiq.smembers('processes')).map((name) => name.split(':')[0]);
    await this.#until("the new host's heartbeat", async () => (await hosts()).includes('7f3c9e1a52b8'));
  }

  /** Waits until every system has run a dozen more jobs. */
  async progress() {
    const counts = async () => (await this.#notes()).map(({ length }) => length);
    const before = await counts();
    await this.#until('more jobs to run', async () => (await counts()).every((count, i) => count >= before[i] + 12));
  }

  /** Stops everything in good order, and expects each job to have run once and no library to have met an error. */
  async finish() {
    const bull = this.#bull;
    this.python.stdin.end();
    bull.isSending = false;
    await this.sending;
    await this.#until("BullMQ's jobs to run", () => bull.done.length >= bull.sent);
    await Promise.all([
      ...[...bull.queues, ...bull.workers].map((part) => part.close()),
      ...this.#sidekiqs.map((worker) => worker.kill('SIGTERM')),
      this.ended,
    ]);
    expect(this.#troubles()).toEqual([]);
    const rounds = Number(this.#printed.out.trim().split('\n').at(-1));
    const [celery, rq, bullmq, ...chains] = (await this.#notes()).map(sorted);
    expect([celery, rq, bullmq]).toEqual([3 * rounds, 2 * rounds, bull.sent].map(upTo));
    expect(chains).toEqual(chains.map(({ length }) => upTo(length)));
    const { sidekiq } = this.clients;
    expect(await Promise.all([sidekiq.llen('queue:default'), sidekiq.llen('queue:video')])).toEqual([1, 1]);
  }

  async #addHost(host, queue) {
    const { queues, workers, errors, done } = this.#bull;
    const parts = [
      new Queue(queue, { connection: this.clients.bullmq }),
      ...this.connections.map((connection) => new Worker(queue, async ({ data }) => done.push(data), { connection })),
    ];
    for (const part of parts) part.on('error', ({ message }) => errors.push(message));
    queues.push(parts[0]);
    workers.push(...parts.slice(1));
    const sidekiq = new ServerProcess(() => ({
      command: provideSidekiq(),
      args: ['-S', 'sidekiq', '-r', join(import.meta.dirname, 'sidekiq_chain.rb'), '-c', '1', '-q', queue, '-q', 'low'],
      // Sidekiq takes this for the name of its host.
      env: { REDIS_URL: `${this.url}/${this.databases.sidekiq}`, DYNO: host },
      ready: /is ready/,
    }));
    this.bed.onStop(() => sidekiq.stop());
    this.#sidekiqs.push(Object.assign(await sidekiq.start(), { queue }));
  }

  async #sendToBull() {
    for (const bull = this.#bull; bull.isSending; await sleep(50)) {
      const number = bull.sent++;
      await bull.queues[number % bull.queues.length].add('note', number, { delay: number % 5 === 0 ? 20 : 0 });
    }
  }

  #notes() {
    const noted = (system, queue = '') => this.clients[system].lrange(`noted-by-${system}${queue}`, 0, -1);
    const chains = this.#sidekiqs.map(({ queue }) => noted('sidekiq', `-${queue}`));
    return Promise.all([noted('celery'), noted('rq'), this.#bull.done, ...chains]);
  }

  #troubles() {
    const logs = [this.#printed.out, this.#printed.err, ...this.#sidekiqs.map(({ output }) => output)];
    return [
      ...this.#bull.errors,
      ...logs.filter((log) =>
        /ERROR|CRITICAL|WARN: (?!Your Redis network connection is performing)|Traceback|CROSSSLOT/.test(log),
      ),
    ];
  }

  /** A wait that ends as soon as a library reports an error, and shows it. */
  async #until(what, probe) {
    await until(what, () => this.#troubles().length > 0 || probe());
    expect(this.#troubles()).toEqual([]);
  }
}
