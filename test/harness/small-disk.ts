import { spawnSync } from 'node:child_process';
import { appendFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** As `SMALL_DISK`, of any size. */
export const diskOf = (megabytes) => ({
  prefix: ['unshare', '-rm', 'sh', '-c', `mount -t tmpfs -o size=${megabytes}m tmpfs "$(pwd -P)" && exec "$@"`, 'sh'],
});

/**
 * Options for a coordinator whose data folder is a file system of 32 MB, in a mount namespace of its own. The folder
 * ends with the process, so such a coordinator cannot be restarted.
 */
export const SMALL_DISK = diskOf(32);
const { prefix } = SMALL_DISK;

/** True where the system lets no process make a mount namespace. */
export const smallDiskMissing = spawnSync(prefix[0], [...prefix.slice(1), 'true'], { cwd: tmpdir() }).status !== 0;

export const fillerOf = ({ pid, dir }) => join('/proc', String(pid), 'root', dir, 'filler');

/** Takes every free byte of the disk of a coordinator that was started with `SMALL_DISK`. */
export function fillDisk(coordinator) {
  try {
    appendFileSync(fillerOf(coordinator), Buffer.alloc(32 * 2 ** 20));
  } catch (error) {
    if (error.code === 'ENOSPC') return;
    throw error;
  }
  throw new Error('The coordinator was not started on a small disk.');
}

export const freeDisk = (coordinator) => rmSync(fillerOf(coordinator));
