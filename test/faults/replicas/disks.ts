// What a server has on its disk when it is killed. The rig chooses that anew before each fault.
import { cpSync, readdirSync, rmSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { RedisProcess } from '@slotwise/cli/sandbox';
import { Redis } from 'ioredis';
import { until } from '../../harness/until.ts';

/** `torn-aof` loses its unsynced end in a crash, and `leftover` is whatever snapshot an earlier fault or sync left. */
export const DISKS = ['aof', 'torn-aof', 'older-snapshot', 'newer-snapshot', 'leftover', 'nothing'];

/** Clients write for this long after each of the two snapshots. */
const SNAPSHOT_GAP_MS = 100;
const AOF_FOLDER = 'appendonlydir';
export const SNAPSHOT = 'dump.rdb';

const hasAof = ({ disk }) => disk === 'aof' || disk === 'torn-aof';
const argsFor = (server) => ['--appendonly', hasAof(server) ? 'yes' : 'no'];

async function setDisk(server, disk) {
  const { admin, args, dir } = server;
  server.disk = disk;
  args.splice(0, args.length, ...argsFor(server));
  await admin.config('SET', 'appendonly', args[1]);
  await until('a fork to end', async () => !/(in_progress|scheduled):1/.test(await admin.info('persistence')));
  if (!hasAof(server)) rmSync(join(dir, AOF_FOLDER), { recursive: true, force: true });
  if (disk === 'nothing') rmSync(join(dir, SNAPSHOT), { force: true });
}

/** Gives each of the running servers the disk at its place in `disks`, or `nothing`. */
export async function prepareDisks(servers, disks = []) {
  await Promise.all(servers.map((server, index) => setDisk(server, disks[index] ?? 'nothing')));
  for (const age of ['older-snapshot', 'newer-snapshot']) {
    for (const { admin } of servers.filter(({ disk }) => disk === age)) {
      await admin.save();
      await sleep(SNAPSHOT_GAP_MS);
    }
  }
}

/** Kills a server as a loss of power does. */
export async function cutPower(server, dice) {
  await server.kill();
  if (server.disk !== 'torn-aof') return;
  const folder = join(server.dir, AOF_FOLDER);
  const [newest] = readdirSync(folder)
    .filter((name) => name.endsWith('.incr.aof'))
    .sort((a, b) => b.localeCompare(a, 'en', { numeric: true }));
  const file = join(folder, newest);
  truncateSync(file, Math.max(0, statSync(file).size - dice.below(4096)));
}

/** Gives `read` a connection to another process that has loaded the files of a server which is down. */
export async function readDisk(server, db, read) {
  const reader = new RedisProcess({ args: argsFor(server) });
  cpSync(server.dir, reader.dir, { recursive: true });
  await reader.start();
  const redis = new Redis(reader.url, { db });
  try {
    return await read(redis);
  } finally {
    redis.disconnect();
    await reader.stop();
  }
}
