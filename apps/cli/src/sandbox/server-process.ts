import { type ChildProcess, spawn } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

export interface Launch {
  command: string;
  args: string[];
  env?: Record<string, string>;
  /** The user to run as, for a server that refuses to run as root. */
  user?: { uid: number; gid: number };
  /** Matches the output that says the server is listening. */
  ready: RegExp;
}

const OUTPUT_KEPT = 64 * 1024;
const started = new Set<ServerProcess>();

process.on('exit', () => started.forEach((server) => server.discard()));

/** A server in a child process, with a scratch folder and a port that it keeps over restarts. */
export class ServerProcess {
  readonly dir = mkdtempSync(join(tmpdir(), 'slotwise-'));
  port = 0;
  /** The end of what it has printed. */
  output = '';
  #child: ChildProcess | undefined;

  /** `prefix` is a command that runs the rest of its arguments, such as `nice`. It starts in the scratch folder. */
  constructor(
    private readonly launch: (server: ServerProcess) => Launch,
    private readonly prefix: string[] = [],
  ) {
    started.add(this);
  }

  get pid(): number | undefined {
    return this.#child?.pid;
  }

  get running(): boolean {
    return this.#child?.exitCode === null && this.#child.signalCode === null;
  }

  /** Starts it, on a free port the first time and on the same port after a kill. */
  async start(): Promise<this> {
    if (this.port !== 0) return this.#spawn();
    for (;;) {
      // Stay below the ephemeral range, so that no outgoing connection takes the port during a restart.
      this.port = randomInt(10_000, 32_000);
      try {
        return await this.#spawn();
      } catch (error) {
        if (!/already in use/i.test(this.output)) throw error;
      }
    }
  }

  #spawn(): Promise<this> {
    const { command, args, env, user, ready } = this.launch(this);
    const [program, ...words] = [...this.prefix, command, ...args];
    const child = spawn(program!, words, { ...user, cwd: this.dir, env: { ...process.env, ...env }, stdio: 'pipe' });
    this.#child = child;
    this.output = '';
    return new Promise((resolve, reject) => {
      const onOutput = (text: string) => {
        this.output = (this.output + text).slice(-OUTPUT_KEPT);
        if (ready.test(text)) resolve(this);
      };
      child.stdout.setEncoding('utf8').on('data', onOutput);
      child.stderr.setEncoding('utf8').on('data', onOutput);
      child.on('error', reject).on('close', () => reject(new Error(`${command} did not start:\n${this.output}`)));
    });
  }

  signal(name: NodeJS.Signals): void {
    this.#child?.kill(name);
  }

  /** Ends the process and keeps its folder. */
  async kill(signal: NodeJS.Signals = 'SIGKILL'): Promise<void> {
    if (!this.running) return;
    const exited = once(this.#child!, 'exit');
    this.signal(signal);
    await exited;
  }

  async restart(): Promise<this> {
    await this.kill();
    return this.start();
  }

  /** Ends the process and deletes its folder. */
  async stop(): Promise<void> {
    await this.kill();
    this.discard();
  }

  discard(): void {
    this.signal('SIGKILL');
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 3 });
    started.delete(this);
  }
}
