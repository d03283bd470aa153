import { randomBytes } from 'node:crypto';
import { fileURLToPath } from 'node:url';
import { ServerProcess } from './server-process.ts';

/** The built `slotwise` command, which stands beside every bundle that holds this module. */
export const SLOTWISE_BIN = fileURLToPath(new URL('./slotwise.js', import.meta.url));

export interface CoordinatorOptions {
  args?: string[];
  env?: Record<string, string>;
  /** The admin token, random unless given. */
  token?: string;
  /** Another build of the command. */
  bin?: string;
  /** A command that runs the rest of its arguments, such as `nice`. It starts in the data folder. */
  prefix?: string[];
}

/** `slotwise serve` with a scratch data folder and a random admin token. */
export class CoordinatorProcess extends ServerProcess {
  readonly token: string;
  /** The build of the command that the next start runs. */
  bin: string;

  constructor({
    args = [],
    env,
    bin = SLOTWISE_BIN,
    prefix,
    token = randomBytes(24).toString('base64url'),
  }: CoordinatorOptions = {}) {
    super(
      (server) => ({
        command: process.execPath,
        args: [
          (server as CoordinatorProcess).bin,
          'serve',
          '--port',
          String(server.port),
          '--data',
          server.dir,
          ...args,
        ],
        env: { SLOTWISE_ADMIN_TOKEN: token, ...env },
        ready: /listening/i,
      }),
      prefix,
    );
    this.bin = bin;
    this.token = token;
  }

  get url(): string {
    return `http://127.0.0.1:${this.port}`;
  }
}
