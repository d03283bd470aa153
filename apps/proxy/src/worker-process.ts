import { type ChildProcess, fork } from 'node:child_process';
import type { Socket } from 'node:net';
import { fileURLToPath } from 'node:url';
import { ignore, type Logger, type MapAndCredentials, reasonOf, wait } from '@slotwise/router';
import { type BirpcReturn, createBirpc } from 'birpc';
import type { ProxyConfig } from './config.ts';
import type { WorkerMetrics, RespServer, SharedServices } from './resp-server.ts';

const RESTART_MS = 500;

/** A RespServer, in this process or in another. */
export interface ServerControl extends Pick<RespServer, 'accept' | 'drain'> {
  /** How many connections it has been given and has not taken yet. Infinite while it can take none. */
  readonly backlog: number;
  revoke(credential: string): void;
  metrics(): WorkerMetrics | Promise<WorkerMetrics | undefined>;
}

export interface WorkerCalls extends Pick<ServerControl, 'revoke' | 'metrics' | 'drain'> {
  start(config: ProxyConfig, current: MapAndCredentials): void;
}

/** A RespServer in a child process, which is started again if it dies. */
export class WorkerProcess implements ServerControl {
  #worker!: ChildProcess;
  #isUp = false;
  /** Sockets on their way to the worker, oldest first. `node:cluster` would leave them open for ever if it died. */
  readonly #sent: Socket[] = [];
  #remote!: BirpcReturn<WorkerCalls, SharedServices>;
  #state: 'starting' | 'serving' | 'draining' = 'starting';

  constructor(
    private readonly config: ProxyConfig,
    private readonly latest: () => MapAndCredentials,
    private readonly services: SharedServices,
    private readonly logger: Logger,
  ) {}

  async start(): Promise<this> {
    const script = fileURLToPath(new URL('./proxy-worker.js', import.meta.url));
    const worker = (this.#worker = fork(script, { serialization: 'advanced' }).on('error', ignore));
    worker.on('message', (message) => message === 'accepted' && this.#sent.shift()?.destroy());
    const remote = (this.#remote = createBirpc<WorkerCalls, SharedServices>(this.services, {
      post: (message) => worker.send(message as object, ignore),
      on: (receive) => worker.on('message', (message) => typeof message !== 'string' && receive(message)),
      timeout: -1,
    }));
    await new Promise((resolve, reject) => {
      worker.once('message', resolve).once('exit', (code, signal) => {
        const error = new Error(`A worker of the proxy ended with ${signal ?? code}.`);
        this.#isUp = false;
        for (const socket of this.#sent.splice(0)) socket.destroy();
        reject(error);
        remote.$close(error);
        if (this.#state === 'serving') void this.#restart(error);
      });
    });
    await remote.start(this.config, this.latest());
    this.#isUp = true;
    if (this.#state === 'starting') this.#state = 'serving';
    return this;
  }

  get backlog(): number {
    return this.#isUp ? this.#sent.length : Infinity;
  }

  accept(socket: Socket): void {
    if (!this.#isUp) return void socket.destroy();
    this.#sent.push(socket);
    this.#worker.send('connection', socket, { keepOpen: true }, ignore);
  }

  async #restart(cause: Error): Promise<void> {
    this.logger.warn(reasonOf(cause), 'starting a worker again');
    await wait(RESTART_MS);
    // If the start fails, kill the worker, whose exit leads to another attempt.
    if (this.#state === 'serving') await this.start().catch(() => this.#worker.kill('SIGKILL'));
  }

  revoke(credential: string): void {
    this.#remote.revoke(credential).catch(ignore);
  }

  metrics(): Promise<WorkerMetrics | undefined> {
    return this.#remote.metrics().catch(() => undefined);
  }

  async drain(): Promise<void> {
    this.#state = 'draining';
    await this.#remote.drain().catch(ignore);
    this.#worker.kill('SIGKILL');
  }
}
