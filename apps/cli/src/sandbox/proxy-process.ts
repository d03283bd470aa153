import { SLOTWISE_BIN } from './coordinator-process.ts';
import { ServerProcess } from './server-process.ts';

export interface ProxyProcessOptions {
  coordinator: string;
  cluster: string;
  /** The proxy's token, which is also the password of its clients. */
  token: string;
  args?: string[];
  /** Options for Node itself. */
  nodeArgs?: string[];
  env?: Record<string, string>;
  /** Another build of the command. */
  bin?: string;
  /** A command that runs the rest of its arguments. */
  prefix?: string[];
}

/** `slotwise proxy` on loopback. */
export class ProxyProcess extends ServerProcess {
  readonly token: string;

  constructor({
    coordinator,
    cluster,
    token,
    args = [],
    nodeArgs = [],
    env,
    bin = SLOTWISE_BIN,
    prefix,
  }: ProxyProcessOptions) {
    super(
      ({ port }) => ({
        command: process.execPath,
        args: [...nodeArgs, bin, 'proxy', '--url', coordinator, '--cluster', cluster, '--port', String(port), ...args],
        env: { SLOTWISE_TOKEN: token, ...env },
        ready: /is listening/,
      }),
      prefix,
    );
    this.token = token;
  }

  /** The proxy's URL, with the password. */
  get url(): string {
    return `redis://default:${this.token}@127.0.0.1:${this.port}`;
  }
}
