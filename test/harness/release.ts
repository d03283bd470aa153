// Release 0.2.0, built from this repository's history with the dependencies that are installed now.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { dirname, join } from 'node:path';

const COMMIT = '4a05a1bc0e3b29a86b6d1729ae7740d23609eee3';
const ROOT = join(import.meta.dirname, '../..');
/** From here, Node finds every package that the release does not bring itself. */
const FOLDER = join(ROOT, 'node_modules/.cache/slotwise-0.2.0');
const WORKSPACES = {
  placement: 'libs/placement',
  protocol: 'libs/protocol',
  resp: 'libs/resp',
  router: 'libs/router',
  client: 'apps/client-sdk',
  proxy: 'apps/proxy',
  coordinator: 'apps/coordinator',
  cli: 'apps/cli',
};

function build(folder) {
  const paths = [...Object.values(WORKSPACES), 'package.json', 'tsconfig.base.json'];
  const archive = join(folder, 'source.tar');
  execFileSync('git', ['archive', '--output', archive, COMMIT, ...paths], { cwd: ROOT });
  execFileSync('tar', ['-xf', archive], { cwd: folder });
  mkdirSync(join(folder, 'node_modules/@slotwise'), { recursive: true });
  for (const [name, path] of Object.entries(WORKSPACES))
    symlinkSync(join('../..', path), join(folder, 'node_modules/@slotwise', name));
  // The command's build copies the licences of these by their paths.
  for (const name of ['zod', 'fastify-type-provider-zod', '@fastify'])
    symlinkSync(join(ROOT, 'node_modules', name), join(folder, 'node_modules', name));
  // Types and the console take most of a build's time, and nothing here uses them.
  for (const name of ['placement', 'client', 'cli']) {
    const args = ['--no-dts', '--format', 'esm', '--logLevel', 'error'];
    execFileSync(join(ROOT, 'node_modules/.bin/tsdown'), args, {
      cwd: join(folder, WORKSPACES[name]),
      stdio: 'pipe',
      encoding: 'utf8',
    });
  }
}

/** Gives the release's command as `bin`, and a `folder` in which a program imports the release's SDK. */
export function provideRelease() {
  if (!existsSync(FOLDER)) {
    mkdirSync(dirname(FOLDER), { recursive: true });
    const scratch = mkdtempSync(`${FOLDER}-`);
    try {
      build(scratch);
      renameSync(scratch, FOLDER);
    } finally {
      rmSync(scratch, { recursive: true, force: true });
    }
  }
  return { folder: FOLDER, bin: join(FOLDER, 'apps/cli/dist/slotwise.js') };
}
