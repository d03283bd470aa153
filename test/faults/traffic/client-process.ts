import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { ProxyProcess } from '@slotwise/cli/sandbox';

const ANSWER_TIMEOUT_MS = 90_000;
export const CLIENT_PROGRAM = fileURLToPath(new URL('../../dist/fault-client.js', import.meta.url));

/** An application in a process of its own, which can be stopped, killed and started again. */
export class ClientProcess {
  /** A command that runs the rest of its arguments, and so puts the process on another host. */
  prefix = [];
  /** A copy of the program in a release's folder uses that release's SDK. */
  program = CLIENT_PROGRAM;
  /** Then none of its reads waits behind a write that cannot be confirmed. */
  onlyReads = false;
  #child;
  #lives = 0;
  #shift;

  /** A `deaf` one loses the coordinator once it has connected, so only a node's refusal tells it of a move. */
  constructor(name, feed, options, deaf = false) {
    Object.assign(this, { name, feed, options, deaf });
  }

  async start() {
    this.#lives++;
    const [execPath, ...execArgv] = [...this.prefix, process.execPath];
    this.#child = fork(this.program, { execPath, execArgv });
    this.hear(true);
    const coordinator = `http://${this.feed.host}:${this.feed.port}`;
    await this.#order('connect', await this.access({ ...this.options, name: this.name, coordinator }));
    this.hear(!this.deaf);
    if (this.#shift) await this.work(this.#shift);
  }

  /** Lets it reach the coordinator, or cuts it off from that. */
  hear(isHearing) {
    this.feed.refusing = !isHearing;
    if (!isHearing) this.feed.cut();
  }

  /** What the application connects with. */
  async access(options) {
    return options;
  }

  work(shift) {
    this.#shift = shift;
    return this.#order('work', { ...shift, onlyReads: this.onlyReads, client: `${this.name}.${this.#lives}` });
  }

  rest() {
    this.#shift = undefined;
    return this.#order('rest');
  }

  /** Resolves once it has seen which connections have closed, however long it was kept off the CPU. */
  async notice() {
    await this.#order('notice');
    await this.#order('notice');
  }

  made(call) {
    return call.client.startsWith(`${this.name}.`);
  }

  signal(name) {
    this.#child.kill(name);
  }

  async kill() {
    if (this.#child?.kill('SIGKILL')) await once(this.#child, 'exit');
  }

  #order(order, details) {
    const child = this.#child;
    return new Promise((resolve, reject) => {
      const fail = (what) => () => reject(new Error(`Client ${this.name} ${what} when told to ${order}.`));
      const [onExit, timer] = [fail('crashed'), setTimeout(fail('hung'), ANSWER_TIMEOUT_MS).unref()];
      child.once('exit', onExit).once('message', () => (clearTimeout(timer), child.off('exit', onExit), resolve()));
      child.send([order, details], (error) => error && onExit());
    });
  }
}

/** An application that uses plain ioredis through a proxy of its own. Whatever stops or kills the one does so to both. */
export class ProxiedClientProcess extends ClientProcess {
  /** Another build of the command that runs the proxy. */
  bin = undefined;
  #proxy;

  async access({ databases, ...options }) {
    const args = ['--command-timeout', String(options.commandTimeout)];
    this.#proxy = await new ProxyProcess({ ...options, args, bin: this.bin, prefix: this.prefix }).start();
    return { proxy: this.#proxy.url, databases };
  }

  signal(name) {
    super.signal(name);
    this.#proxy.signal(name);
  }

  async kill() {
    await super.kill();
    await this.#proxy?.stop();
  }
}
