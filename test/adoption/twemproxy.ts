import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { provideTwemproxy, ServerProcess } from '@slotwise/cli/sandbox';
import { Redis } from 'ioredis';
import { stringify } from 'yaml';
import { until } from '../harness/until.ts';

async function freePort() {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = server.address();
  await once(server.close(), 'close');
  return port;
}

/** Starts a real twemproxy on these Redis pools. Gives its `file`, and a client of each pool. */
export async function startTwemproxy(bed, pools) {
  const statsPort = await freePort();
  const proxy = new ServerProcess(() => ({
    command: provideTwemproxy(),
    args: ['-c', 'nutcracker.yml', '-o', '', '-a', '127.0.0.1', '-s', String(statsPort)],
    ready: /started on pid/,
  }));
  bed.onStop(() => proxy.stop());
  const file = join(proxy.dir, 'nutcracker.yml');
  const socketOf = (name) => join(proxy.dir, name);
  const entries = Object.entries(pools).map(([name, pool]) => [name, { listen: socketOf(name), redis: true, ...pool }]);
  writeFileSync(file, stringify(Object.fromEntries(entries), { aliasDuplicateObjects: false }));
  await proxy.start();
  await until('twemproxy to listen', () => entries.every(([name]) => existsSync(socketOf(name))));

  function clientOf(name) {
    const options = { path: socketOf(name), password: pools[name].redis_auth };
    const client = new Redis({ ...options, protocol: 2, enableReadyCheck: false, disableClientInfo: true });
    client.on('error', () => {});
    bed.onStop(() => client.disconnect());
    return client;
  }
  return { file, clientOf, stop: () => proxy.kill() };
}
