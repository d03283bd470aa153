import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { chownSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { providePostgres, ServerProcess } from '@slotwise/cli/sandbox';
import pg from 'pg';

const run = promisify(execFile);
/** PostgreSQL refuses to run as root, so root runs it as `nobody`. */
const USER = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : undefined;

/** A PostgreSQL server of its own on loopback, with a random password. */
export class PostgresProcess extends ServerProcess {
  password = randomBytes(16).toString('hex');
  #databases = 0;

  /** `settings` are lines of postgresql.conf, and may be changed between two starts. */
  constructor(settings = []) {
    const usual = [
      'listen_addresses=127.0.0.1',
      'unix_socket_directories=',
      'shared_buffers=16MB',
      'max_connections=200',
    ];
    super(({ port, settings }) => ({
      command: providePostgres(),
      args: ['-D', 'data', '-p', String(port), ...[...usual, ...settings].flatMap((setting) => ['-c', setting])],
      env: { LC_ALL: 'C' },
      user: USER,
      ready: /ready to accept connections/,
    }));
    this.settings = settings;
  }

  async start() {
    if (this.port === 0) {
      this.own('.');
      writeFileSync(join(this.dir, 'password'), this.password);
      const initdb = join(dirname(realpathSync(providePostgres())), 'initdb');
      const args = '-D data -U slotwise --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync'.split(' ');
      await run(initdb, args, { ...USER, cwd: this.dir });
    }
    return super.start();
  }

  /** Gives a file in its folder to the user that it runs as. */
  own(file) {
    if (USER) chownSync(join(this.dir, file), USER.uid, USER.gid);
  }

  /** SIGQUIT is a crash that takes the child processes along, where SIGKILL would leave them. */
  kill(signal = 'SIGQUIT') {
    return super.kill(signal);
  }

  urlOf(database, port = this.port) {
    return `postgres://slotwise:${this.password}@127.0.0.1:${port}/${database}`;
  }

  async query(database, text) {
    const client = new pg.Client(this.urlOf(database));
    await client.connect();
    return (await client.query(text).finally(() => client.end())).rows;
  }

  /** Gives the name of a new, empty database. */
  async createDatabase() {
    const name = `d${++this.#databases}`;
    await this.query('postgres', `CREATE DATABASE ${name}`);
    return name;
  }

  /** A database as SQL that `query` can run. */
  async dump(database) {
    const pgDump = join(dirname(realpathSync(providePostgres())), 'pg_dump');
    const { stdout } = await run(pgDump, ['--inserts', '--no-owner', this.urlOf(database)]);
    return stdout.replace(/^(--|\\).*\n/gm, '');
  }

  /** Restarts it, and gives a function that brings it back as it was at that moment, like a replica that lagged. */
  async snapshot() {
    const [data, copy] = [join(this.dir, 'data'), join(this.dir, 'copy')];
    await this.kill();
    await run('cp', ['-Rp', data, copy]);
    await this.start();
    return async () => {
      await this.kill();
      rmSync(data, { recursive: true });
      await run('mv', [copy, data]);
      await this.start();
    };
  }
}
