import { Bed } from '../harness/bed.ts';

/** A bed whose coordinator checks its nodes twenty times a second. */
export const startBed = (env = {}) =>
  Bed.start({ env: { SLOTWISE_HEALTH_INTERVAL_MS: '50', SLOTWISE_DOWN_AFTER_MS: '300', ...env } });

export const viewOf = (cluster) => cluster.api.getCluster({ name: cluster.name });
export const nodeView = async (cluster, id) => (await viewOf(cluster)).nodes.find((node) => node.id === id);
export const mapNode = async (cluster, id) => (await cluster.map()).nodes.find((node) => node.id === id);

/** Keys that a node owns now. */
export async function keysOn(cluster, id, count, prefix = 'key') {
  const keys = [];
  for (let n = 0; keys.length < count; n++) {
    if ((await cluster.locate(`${prefix}:${n}`)).node === id) keys.push(`${prefix}:${n}`);
  }
  return keys;
}

/** The names of our users on a server that can sign in. */
export const enabledUsers = async (server) =>
  (await server.admin.acl('LIST')).flatMap((line) => /^user (slotwise-\S+) on /.exec(line)?.[1] ?? []);

export const runIdOf = async (server) => /run_id:(\w+)/.exec(await server.admin.info('server'))[1];
