// Installing Debian's prometheus package would start a server, so promtool is only unpacked from it.
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join } from 'node:path';
import { findProgram } from '@slotwise/cli/sandbox';

const CACHED = join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'slotwise', 'promtool');

/** The path of promtool, fetched first if there is none. */
export function providePromtool() {
  const present = findProgram('promtool', CACHED);
  if (present) return present;
  if (process.platform === 'darwin') {
    execFileSync('brew', ['install', 'prometheus'], { stdio: 'inherit' });
    return findProgram('promtool');
  }
  mkdirSync(dirname(CACHED), { recursive: true });
  const cwd = mkdtempSync(`${CACHED}-`);
  try {
    // Package lists of its own need no root, and are never out of date.
    mkdirSync(join(cwd, 'lists', 'partial'), { recursive: true });
    const apt = (...args) =>
      spawnSync('apt-get', ['-o', `Dir::State::lists=${cwd}/lists`, '-o', `Dir::Cache=${cwd}`, ...args], { cwd });
    apt('update');
    // From Debian 13 on, promtool has a package of its own.
    if (apt('download', 'promtool').status !== 0) apt('download', 'prometheus');
    const archive = readdirSync(cwd).find((file) => file.endsWith('.deb'));
    if (!archive) throw new Error("Could not download Debian's prometheus package. Put promtool on PATH.");
    execFileSync('dpkg-deb', ['--extract', archive, 'root'], { cwd });
    if (!existsSync(CACHED)) renameSync(join(cwd, 'root/usr/bin/promtool'), CACHED);
    return CACHED;
  } finally {
    rmSync(cwd, { recursive: true, force: true });
  }
}
