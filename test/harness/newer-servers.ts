// Redis 8 and Valkey 9 for the tests that need them. They are unpacked from Debian unstable into the user's cache
// folder together with their own C library, so the system's packages stay as they are.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';

const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'slotwise', 'newer-servers');
const KEYRING = '/usr/share/keyrings/debian-archive-keyring.gpg';

function newerServer(name, family, setting) {
  const unpacked = join(CACHE, `${family}-server`);
  const executable = process.env[setting] || (existsSync(unpacked) ? unpacked : undefined);
  return { name, family, setting, executable, missing: executable === undefined };
}

/** Each can be given as it is to `RedisProcess`, `bed.server` or `bed.cluster({ redis })`. Skip a test if it is `missing`. */
export const REDIS_8 = newerServer('Redis 8', 'redis', 'SLOTWISE_REDIS_8_SERVER');
export const VALKEY_9 = newerServer('Valkey 9', 'valkey', 'SLOTWISE_VALKEY_9_SERVER');

/** The server on PATH and the two newer ones, for `describe.for`. */
export const ALL_SERVERS = [{ name: 'the installed server', missing: false }, REDIS_8, VALKEY_9];

const run = (command, ...args) => execFileSync(command, args, { encoding: 'utf8', stdio: 'pipe', timeout: 300_000 });

/** Downloads the packages and all that they depend on from the system's own Debian mirror, and gives their paths. */
function downloadPackages(folder, packages) {
  const mirrors = run('apt-get', 'indextargets', '--no-release-info', '--format', '$(REPO_URI)').split('\n');
  const mirror = mirrors.find((uri) => /\/debian\/?$/.test(uri));
  if (!mirror) throw new Error('This system has no Debian mirror.');
  for (const part of ['lists', 'archives']) mkdirSync(join(folder, part, 'partial'), { recursive: true });
  writeFileSync(join(folder, 'sources.list'), `deb [signed-by=${KEYRING}] ${mirror} unstable main\n`);
  const options = Object.entries({
    'Dir::Etc::sourcelist': join(folder, 'sources.list'),
    'Dir::Etc::sourceparts': '-',
    'Dir::State::lists': join(folder, 'lists'),
    'Dir::State::status': '/dev/null',
    'Dir::Cache': folder,
    'Acquire::Languages': 'none',
  }).flatMap(([name, value]) => ['-o', `${name}=${value}`]);
  run('apt-get', ...options, 'update');
  run('apt-get', ...options, 'install', '--yes', '--download-only', '--no-install-recommends', ...packages);
  const archives = join(folder, 'archives');
  return readdirSync(archives).flatMap((file) => (file.endsWith('.deb') ? join(archives, file) : []));
}

/** Writes a script that starts the server with the unpacked C library. Debian ships each server as its `check-rdb`. */
function writeLauncher(root, family) {
  const loader = readdirSync(root, { recursive: true }).find((path) => /-linux-gnu\w*\/ld-linux[^/]*$/.test(path));
  const script = `#!/bin/sh
root=$(dirname "$0")
exec "$root/${loader}" --library-path "$root/${dirname(loader)}" --argv0 ${family}-server "$root/usr/bin/${family}-check-rdb" "$@"
`;
  const launcher = join(root, `${family}-server`);
  writeFileSync(launcher, script, { mode: 0o755 });
  run(launcher, '--version');
}

/** Fills the cache if a server is missing. Where that cannot be done, CI fails, and other runs skip those tests. */
export function provideNewerServers() {
  const servers = [REDIS_8, VALKEY_9];
  const missing = servers.filter((server) => server.missing);
  if (missing.length === 0) return;
  mkdirSync(dirname(CACHE), { recursive: true });
  const scratch = mkdtempSync(`${CACHE}-`);
  try {
    const root = join(scratch, 'root');
    const packages = servers.map(({ family }) => `${family}-tools`);
    for (const file of downloadPackages(scratch, packages)) run('dpkg-deb', '--extract', file, root);
    for (const { family } of servers) writeLauncher(root, family);
    // The folder appears whole or not at all, and another checkout may have been quicker.
    if (!existsSync(CACHE)) renameSync(root, CACHE);
  } catch (error) {
    if (process.env.CI) throw error;
    for (const { name, setting } of missing) console.error(`Tests on ${name} are skipped. Set ${setting} to run them.`);
    console.error(error.message);
  } finally {
    rmSync(scratch, { recursive: true, force: true });
  }
}
