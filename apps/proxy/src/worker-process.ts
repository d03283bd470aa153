import cluster, { type Worker } from 'node:cluster';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { ignore, type Logger, type MapAndCredentials, reasonOf } from '@slotwise/router';
import { type BirpcReturn, createBirpc } from 'birpc';
import type { ProxyConfig } from './config.ts';
import type { Figures, RespServer, SharedServices } from './resp-server.ts';

const RESTART_MS = 500;

/** A RespServer, in this process or in another. */
export interface ServerControl extends Pick<RespServer, 'listen' | 'drain'> {
  revoke(credential: string): void;
  figures(): Figures | Promise<Figures | undefined>;
}

export interface WorkerCalls extends Omit<ServerControl, 'listen'> {
  /** Gives the port. */
  start(config: ProxyConfig, current: MapAndCredentials): Promise<number>;
}

/** A RespServer in a child process, which is started again if it dies. */
export class WorkerProcess implements ServerControl {
  #worker!: Worker;
  #remote!: BirpcReturn<WorkerCalls, SharedServices>;
  #state: 'starting' | 'serving' | 'draining' = 'starting';

  constructor(
    private readonly config: ProxyConfig,
    private readonly current: MapAndCredentials,
    private readonly services: SharedServices,
    private readonly logger: Logger,
  ) {}

  async listen(): Promise<number> {
    cluster.setupPrimary({
      exec: fileURLToPath(new URL('./proxy-worker.js', import.meta.url)),
      args: [],
      serialization: 'advanced',
    });
    const worker = (this.#worker = cluster.fork().on('error', ignore));
    const remote = (this.#remote = createBirpc<WorkerCalls, SharedServices>(this.services, {
      post: (message) => worker.send(message as object, ignore),
      on: (receive) => worker.on('message', (message) => message !== 'ready' && receive(message)),
      timeout: -1,
    }));
    await new Promise((resolve, reject) => {
      worker.once('message', resolve).once('exit', (code, signal) => {
        const error = new Error(`A worker of the proxy ended with ${signal ?? code}.`);
        reject(error);
        remote.$close(error);
        if (this.#state === 'serving') void this.#restart(error);
      });
    });
    const port = await remote.start(this.config, this.current);
    if (this.#state === 'starting') this.#state = 'serving';
    return port;
  }

  async #restart(cause: Error): Promise<void> {
    this.logger.warn(reasonOf(cause), 'starting a worker again');
    await sleep(RESTART_MS);
    // Its end brings another attempt.
    if (this.#state === 'serving') await this.listen().catch(() => this.#worker.process.kill('SIGKILL'));
  }

  revoke(credential: string): void {
    this.#remote.revoke(credential).catch(ignore);
  }

  figures(): Promise<Figures | undefined> {
    return this.#remote.figures().catch(() => undefined);
  }

  async drain(): Promise<void> {
    this.#state = 'draining';
    await this.#remote.drain().catch(ignore);
    this.#worker.process.kill('SIGKILL');
  }
}
