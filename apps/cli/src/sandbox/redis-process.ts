import { randomBytes } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { provideRedis } from './programs.ts';
import { ServerProcess } from './server-process.ts';

export interface RedisOptions {
  /** The password is random unless given. An empty one means none. */
  password?: string;
  /** Lines of redis.conf, which override the defaults here (no persistence). */
  config?: string[] | ((server: ServerProcess) => string[]);
  args?: string[];
  executable?: string;
  /** The address that it listens on. */
  host?: string;
  /** A command that runs the rest of its arguments. */
  prefix?: string[];
}

export class RedisProcess extends ServerProcess {
  readonly password: string;
  readonly host: string;
  /** The program that the next start runs. By default, the Redis that the project provides. */
  executable: string | undefined;

  constructor({
    password = randomBytes(16).toString('hex'),
    config = [],
    args = [],
    executable,
    host = '127.0.0.1',
    prefix,
  }: RedisOptions = {}) {
    let writtenFor = 0;
    super((server) => {
      const file = join(server.dir, 'redis.conf');
      // A restart keeps the file, and with it whatever CONFIG REWRITE put there.
      if (writtenFor !== server.port) {
        const lines = [`port ${server.port}`, `bind ${host}`, 'save ""', `requirepass ${JSON.stringify(password)}`];
        lines.push(...(typeof config === 'function' ? config(server) : config));
        writeFileSync(file, lines.join('\n') + '\n', { mode: 0o600 });
        writtenFor = server.port;
      }
      return {
        command: (server as RedisProcess).executable ?? provideRedis(),
        args: [file, ...args],
        ready: /Ready to accept connections|Sentinel ID is/,
      };
    }, prefix);
    this.password = password;
    this.host = host;
    this.executable = executable;
  }

  get url(): string {
    return `redis://${this.password && `:${encodeURIComponent(this.password)}@`}${this.host}:${this.port}`;
  }
}
