import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import type { ServerFingerprint } from '../model/fingerprint.ts';
import { isStillPrimary } from '../model/identity.ts';
import type { Cluster } from '../model/records.ts';
import type { Admins } from '../redis/admins.ts';
import type { Newcomers } from '../redis/newcomers.ts';
import { readFingerprint } from '../redis/fingerprint.ts';
import { Worker } from '../redis/worker.ts';
import type { MigrationPort } from '../controller/task-ports.ts';

/** A node with a `timeout` hangs up on idle clients, and a worker can be idle for as long as a pause or another's copy. */
const HEARTBEAT_MS = 1000;

/** What the movers need besides their job. */
export interface MoverEnvironment {
  admins: Admins;
  newcomers: Newcomers;
  log: Pick<Logger, 'warn'>;
  dataDir: string;
  /** The most that the spools of one migration may hold. */
  spoolBytes: number;
}

interface OpenedWorker {
  worker: Worker;
  fingerprint: ServerFingerprint;
}

/** One attempt's workers, one a node. When anything fails, all of them stop. */
export class AttemptWorkers {
  readonly #opened = new Map<string, Promise<OpenedWorker>>();
  readonly #workers: Worker[] = [];
  readonly #failure = new AbortController();
  readonly #heartbeat: NodeJS.Timeout;
  readonly #onStop = () => this.fail(this.stop.reason);
  /** The server that each worker works on. After a failover the former primary may look unchanged for a long time. */
  readonly runIds = new Map<string, string>();
  readonly #stopListening: () => void;
  readonly #onMap = (cluster: Cluster) => {
    const changed = cluster.nodes.find(
      ({ id, primary }) => this.runIds.has(id) && !isStillPrimary({ runId: this.runIds.get(id) }, primary),
    );
    if (changed) this.fail(new Error(`Node ${changed.id} restarted or failed over.`));
  };

  constructor(
    readonly job: MigrationPort,
    readonly environment: MoverEnvironment,
    private readonly stop: AbortSignal,
  ) {
    setMaxListeners(0, this.signal);
    stop.throwIfAborted();
    stop.addEventListener('abort', this.#onStop);
    this.#stopListening = job.onMap(this.#onMap);
    this.#heartbeat = setInterval(() => this.#workers.forEach((worker) => worker.keepAlive()), HEARTBEAT_MS);
  }

  get signal(): AbortSignal {
    return this.#failure.signal;
  }

  readonly workerOf = async (node: string): Promise<Worker> => (await this.#openOnce(node)).worker;

  /** The node's fingerprint when its worker was opened. */
  async firstFingerprint(node: string): Promise<ServerFingerprint> {
    return (await this.#openOnce(node)).fingerprint;
  }

  #openOnce(node: string): Promise<OpenedWorker> {
    if (!this.#opened.has(node)) this.#opened.set(node, this.#open(node));
    return this.#opened.get(node)!;
  }

  async #open(node: string): Promise<OpenedWorker> {
    this.signal.throwIfAborted();
    const login = await this.job.createWorker(node);
    this.runIds.set(node, login.runId);
    const worker = await Worker.open(this.environment.admins, login);
    this.#workers.push(worker);
    this.signal.throwIfAborted();
    return { worker, fingerprint: await readFingerprint(worker.connection) };
  }

  /** Keeps the first cause, and fails every command under way. */
  fail(cause: unknown): void {
    this.#failure.abort(cause);
    for (const worker of this.#workers) worker.disconnect();
  }

  /** As Promise.all, but a failure stops the rest and waits for them, so nothing of an attempt outlives it. */
  async all<T>(tasks: Iterable<Promise<T>>): Promise<T[]> {
    const results = await Promise.all(Array.from(tasks, (task) => task.catch((error) => this.fail(error))));
    this.signal.throwIfAborted();
    return results as T[];
  }

  async close(): Promise<void> {
    clearInterval(this.#heartbeat);
    this.stop.removeEventListener('abort', this.#onStop);
    this.#stopListening();
    this.fail(new Error('The attempt is over.'));
    await Promise.allSettled(this.#opened.values());
    await Promise.all(this.#workers.map((worker) => worker.close()));
  }
}
