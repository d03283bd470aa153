import { Redis } from 'ioredis';
import { expect } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { Relay } from '../harness/relay.ts';
import { until } from '../harness/until.ts';
import { INSPECTOR } from '../harness/users.ts';

/** A bed whose coordinator checks its nodes ten times a second. */
export const startBed = (env = {}) =>
  Bed.start({ env: { SLOTWISE_HEALTH_INTERVAL_MS: '100', SLOTWISE_DOWN_AFTER_MS: '300', ...env } });

export const viewOf = (cluster) => cluster.api.getCluster({ name: cluster.name });
export const nodeView = async (cluster, id) => (await viewOf(cluster)).nodes.find((node) => node.id === id);
export const mapNode = async (cluster, id) => (await cluster.map()).nodes.find((node) => node.id === id);
export const findings = async (cluster) => (await cluster.api.diagnose({ name: cluster.name })).findings;
export const finding = async (cluster, code) => (await findings(cluster)).find((each) => each.code === code);

export const untilStatus = (cluster, id, status) =>
  expect.poll(async () => (await nodeView(cluster, id)).status).toBe(status);

/** Waits until a node has been checked `count` more times, for showing that something does not happen. */
export async function checks(cluster, id, count) {
  const since = Date.now();
  const made = async () => {
    const { nodes } = await cluster.api.getHistory({ name: cluster.name });
    return nodes.find((node) => node.id === id).samples.filter(({ at }) => at > since).length;
  };
  await until(`${count} checks of ${id}`, async () => (await made()) >= count, { everyMs: 100 });
}

/** Names of keys that a node owns now. */
export async function namesOn(cluster, id, count, prefix = 'probe') {
  const keys = [];
  for (let n = 0; keys.length < count; n++) {
    if ((await cluster.locate(`${prefix}:${n}`)).node === id) keys.push(`${prefix}:${n}`);
  }
  return keys;
}

/** The names of our users on a server that can sign in. */
export const enabledUsers = async (server) =>
  (await server.admin.acl('LIST'))
    .flatMap((line) => /^user (slotwise-\S+) on /.exec(line)?.[1] ?? [])
    .filter((user) => user !== INSPECTOR);

const runIdOf = async (server) => /run_id:(\w+)/.exec(await server.admin.info('server'))[1];

export const untilArmed = (cluster, id, server = cluster.server(id)) =>
  until(
    `the map to name the server of ${id}`,
    async () => (await mapNode(cluster, id)).runId === (await runIdOf(server)),
  );

/** A connection as a node's present data user that never hears of another map: the stalest client there can be. */
export async function staleConnection(cluster, id, password) {
  const { host, port, user } = await mapNode(cluster, id);
  password ??= (await cluster.api.getCredentials({ name: cluster.name })).password;
  const redis = new Redis({ host, port, retryStrategy: null, enableReadyCheck: false, protocol: 2 });
  redis.on('error', () => {});
  cluster.bed.onStop(() => redis.disconnect());
  await redis.auth(user, password);
  return redis;
}

/** A node that the coordinator reaches through a relay, and clients directly. `cutOff` and `heal` work that relay. */
export async function relayedServer(bed, id, options) {
  const server = await bed.server(id, options);
  const relay = await Relay.start(server.port);
  bed.onStop(() => relay.stop());
  return Object.assign(server, {
    node: { id, url: server.url.replace(/\d+$/, relay.port), advertise: `127.0.0.1:${server.port}` },
    relay,
    cutOff: () => ((relay.refusing = true), relay.cut()),
    heal: () => (relay.refusing = false),
  });
}

export const problem = (code, message = /./) => ({ code, message: expect.stringMatching(message) });

/** The report of an SDK that has done nothing. */
export const clientReport = (fields) => ({
  ...{ name: 'sdk', sdkVersion: '0.1.0', mapVersion: 1, calls: 0, errors: 0, redirects: 0 },
  ...{ windowMs: 1000, hotKeys: [], slotCalls: [], ...fields },
});

/** Closes the coordinator's own connections to a server, and no client's. */
export async function dropCoordinator({ admin }) {
  const users = (await admin.acl('USERS')).filter((user) => user === 'slotwise-coordinator' || user.includes('-term-'));
  await Promise.all(users.map((user) => admin.client('KILL', 'USER', user)));
}
