import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { findProgram, RedisProcess } from '@slotwise/cli/sandbox';
import { Redis } from 'ioredis';
import { until } from '../harness/until.ts';

export const redisCli = (...args) =>
  promisify(execFile)(findProgram('redis-cli', 'valkey-cli'), args.map(String), { maxBuffer: 1 << 28 });

/** A real Redis Cluster with no password, the peer of the benchmarks. `empty` further members own no slot. */
export async function startRedisCluster(owners = 3, empty = 0, { executable, config: more = [] } = {}) {
  const config = ({ port }) => ['cluster-enabled yes', `cluster-port ${port - 5000}`, ...more];
  const servers = await Promise.all(
    Array.from({ length: owners + empty }, () => new RedisProcess({ password: '', config, executable }).start()),
  );
  for (const [index, server] of servers.entries()) {
    server.admin = new Redis(server.url);
    server.id = await server.admin.cluster('MYID');
    await server.admin.cluster('SET-CONFIG-EPOCH', index + 1);
    const edge = (i) => Math.round((i * 16_384) / owners);
    if (index < owners) await server.admin.cluster('ADDSLOTSRANGE', edge(index), edge(index + 1) - 1);
  }
  for (const { port } of servers.slice(1)) await servers[0].admin.cluster('MEET', '127.0.0.1', port, port - 5000);
  await until('the cluster to agree', async () => {
    const views = await Promise.all(
      servers.map(async ({ admin }) => (await admin.cluster('INFO')) + (await admin.cluster('NODES'))),
    );
    return views.every((view) => view.includes('cluster_state:ok') && servers.every(({ id }) => view.includes(id)));
  });
  return {
    servers,
    addresses: servers.map(({ port }) => ({ host: '127.0.0.1', port })),
    stop: () => Promise.all(servers.map((server) => (server.admin.disconnect(), server.stop()))),
  };
}
