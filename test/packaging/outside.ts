import { execFile } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { yieldProcessors } from '../harness/yield-processors.ts';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

// npm hands its own settings down to scripts, and they would point an inner npm back at this checkout.
const ENV = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_(local_)?prefix)/i.test(name)),
);

/** An empty folder outside the checkout, as a user would install into. */
export class Outside {
  dir = mkdtempSync(join(tmpdir(), 'slotwise-packaging-'));
  env = { ...ENV, npm_config_update_notifier: 'false', npm_config_audit: 'false', npm_config_fund: 'false' };

  async run(cwd, command, ...args) {
    const running = promisify(execFile)(command, args, { cwd, env: this.env, maxBuffer: 1 << 26 });
    // The programs under test keep their priority, since they have time limits.
    if (command === 'npm') yieldProcessors(running.child);
    const { stdout } = await running.catch((error) => Promise.reject(new Error(`${error.message}\n${error.stdout}`)));
    return stdout;
  }

  /** Packs what is built. Building again would rewrite files that other tests are running. */
  async pack(folder) {
    const report = await this.run(
      join(ROOT, folder),
      'npm',
      'pack',
      '--json',
      '--ignore-scripts',
      '--pack-destination',
      this.dir,
    );
    const [{ filename, files }] = Object.values(JSON.parse(report));
    return { tarball: join(this.dir, filename), files: files.map(({ path }) => path) };
  }

  async install(name, specs, manifest = {}) {
    const project = join(this.dir, name);
    mkdirSync(project);
    writeFileSync(join(project, 'package.json'), JSON.stringify({ name, private: true, ...manifest }));
    await this.run(project, 'npm', 'install', '--prefer-offline', '--no-audit', ...specs);
    return project;
  }

  /** Offers the checkout's SQLite binary to installs as a prebuilt one, which saves each a minute of compiling. */
  async reuseSqlite() {
    const sqlite = join(ROOT, 'node_modules/better-sqlite3');
    const { version } = JSON.parse(readFileSync(join(sqlite, 'package.json'), 'utf8'));
    const archive = `better-sqlite3-v${version}-node-v${process.versions.modules}-${process.platform}-${process.arch}.tar.gz`;
    await this.run(sqlite, 'tar', '-czf', join(this.dir, archive), 'build/Release/better_sqlite3.node');
    this.env.npm_config_better_sqlite3_local_prebuilds = this.dir;
  }
}
