import { setTimeout as sleep } from 'node:timers/promises';
import type { ApiClient } from '@slotwise/protocol';
import type { RedisProcess } from '../sandbox/index.ts';

const POLL_MS = 250;
/** A killed server stays down for this long, so that the console can be seen to show it. */
const DOWN_MS = 5000;

/** Says how to kill the primary of a cluster's first node, reports each failover, and restarts what was killed, empty. */
export async function narrateFailovers(api: ApiClient, name: string, servers: RedisProcess[]): Promise<never> {
  for (const server of servers) void restartWhenKilled(server);
  for (let primary: string | undefined, isOffered = false; ; await sleep(POLL_MS)) {
    const { id, address, replicas = [] } = (await api.getCluster({ name })).nodes[0]!;
    if (address !== (primary ?? address)) {
      console.log(`The primary of ${id} in "${name}" is now ${address}.`);
      isOffered = false;
    }
    primary = address;
    if (isOffered || !replicas.every(({ state }) => state === 'in-sync')) continue;
    const { pid } = servers.find(({ port }) => address.endsWith(`:${port}`))!;
    console.log(`The replica of ${id} in "${name}" is in sync. To watch a failover, kill the primary: kill -9 ${pid}`);
    isOffered = true;
  }
}

async function restartWhenKilled(server: RedisProcess): Promise<never> {
  for (; ; await sleep(POLL_MS)) {
    if (server.running) continue;
    await sleep(DOWN_MS);
    await server.start();
  }
}
