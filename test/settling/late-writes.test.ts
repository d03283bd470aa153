// A write that has timed out must not take effect after a later one, however long the network kept it.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { connect } from '@slotwise/client';
import { Redis } from 'ioredis';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed, TestCluster } from '../harness/bed.ts';
import { makeCertificates } from '../harness/certificates.ts';
import { until } from '../harness/until.ts';
import { failureOf, relayTo } from '../sdk/support.ts';
import { History } from './history.ts';
import { sdkWith } from '../planted/sdk-bugs.ts';

const TIMEOUT_MS = 1500;
const folder = mkdtempSync(join(tmpdir(), 'slotwise-'));
const files = makeCertificates(folder);
let bed;
beforeAll(async () => void (bed = await Bed.start()));
afterAll(() => bed.stop().finally(() => rmSync(folder, { recursive: true })));

let made = 0;

/** One node without replicas, which clients reach through a relay, and over TLS if `isSecure`. */
async function relayedNode(isSecure) {
  const tlsPort = ({ port }) => port - 5000;
  const config = (server) => [
    `tls-port ${tlsPort(server)}`,
    `tls-cert-file ${files.cert}`,
    `tls-key-file ${files.key}`,
    'tls-auth-clients no',
  ];
  const server = await bed.server('n1', isSecure ? { config } : {});
  const relay = await relayTo(bed, isSecure ? tlsPort(server) : server.port);
  const name = `late${++made}`;
  const advertise = `${isSecure ? 'rediss://' : ''}127.0.0.1:${relay.port}`;
  await bed.api.createCluster({ body: { name, nodes: [{ ...server.node, advertise }] } });
  return { server, relay, cluster: new TestCluster(bed, name, [server]) };
}

/** Keeps the next request in the relay. The function that it gives passes that on, and waits until it can have run. */
function delayNextRequest({ server, relay }, isChosen = () => true) {
  let release;
  const delay = new Promise((resolve) => (release = resolve));
  relay.inspect = (chunk, direction, link) => {
    if (direction !== 'request' || !isChosen(chunk)) return;
    link.hold('request', delay);
    relay.inspect = undefined;
  };
  return async (formerId) => {
    release();
    await until('the former connection to end', async () => !(await server.admin.client('LIST', 'ID', formerId)));
  };
}

/** The id of the oldest connection whose last command was this one. */
const idOfLast = async ({ admin }, command) =>
  new RegExp(`^id=(\\d+) .* cmd=${command} `, 'm').exec(await admin.client('LIST'))[1];

async function overwriteLate(node, client) {
  const history = new History();
  await client.append('first', 1);
  const formerId = await idOfLast(node.server, 'append');
  // TLS hides the text of a request, but not that it is long.
  const deliver = delayNextRequest(node, (chunk) => chunk.length > 3000);
  const key = 'k'.repeat(3000);
  const outcomes = [await history.write(client, key)];
  await until('a write to succeed', async () => (await history.write(client, key)) === 'OK');
  await deliver(formerId);
  await history.read(client, key);
  return [outcomes[0], ...history.violations(() => true).map(({ rule }) => rule)];
}

const sdkClient = (open) => async (cluster) => {
  const tls = { ca: readFileSync(files.ca) };
  const client = await open({ ...(await cluster.access()), commandTimeout: TIMEOUT_MS, tls });
  bed.onStop(() => client.disconnect());
  return client;
};

async function proxyClient(cluster) {
  const args = ['--command-timeout', String(TIMEOUT_MS)];
  const client = new Redis((await cluster.proxy({ args, env: { NODE_EXTRA_CA_CERTS: files.ca } })).url);
  bed.onStop(() => client.disconnect());
  return client.on('error', () => {});
}

test.concurrent.each([
  ['the SDK', sdkClient(connect), false],
  ['the SDK over TLS', sdkClient(connect), true],
  ['the proxy', proxyClient, false],
  ['the proxy over TLS', proxyClient, true],
])('a write that timed out does not replace a later one, through %s', async (_, open, isSecure) => {
  const node = await relayedNode(isSecure);
  expect(await overwriteLate(node, await open(node.cluster))).toEqual(['outcome-unknown']);
});

test.concurrent('a write that times out has its connection ended, even if the server is never silent', async () => {
  const { server, relay, cluster } = await relayedNode(false);
  const client = await sdkClient(connect)(cluster);
  await client.append('first', 1);
  const formerId = await idOfLast(server, 'append');
  // The replies on this connection fall further and further behind, with no long gap between two of them.
  let slow;
  let delayMs = 0;
  relay.inspect = (_, direction, link) => {
    if (link !== (slow ??= link) || direction !== 'reply') return;
    link.hold('reply', sleep((delayMs = Math.min(delayMs + 200, 2 * TIMEOUT_MS))));
  };
  await until('the connection to end', async () => {
    client.append('k', 1).catch(() => {});
    return !(await server.admin.client('LIST', 'ID', formerId));
  });
});

test.concurrent('the checker catches an SDK that leaves a connection that it gave up', async () => {
  const node = await relayedNode(false);
  const client = await sdkClient(sdkWith('leaves a connection that it gave up').connect)(node.cluster);
  expect(await overwriteLate(node, client)).toContain('stale-read');
});

test.concurrent('a blocking pop that timed out does not take a later element', async () => {
  const node = await relayedNode(false);
  const client = await sdkClient(connect)(node.cluster);
  await client.blpop('jobs', 0.01);
  const formerId = await idOfLast(node.server, 'blpop');
  const deliver = delayNextRequest(node, (chunk) => chunk.includes('blpop'));
  expect((await failureOf(client.blpop('jobs', 0.01))).code).toBe('outcome-unknown');
  await client.rpush('jobs', 'job');
  await deliver(formerId);
  expect(await client.lrange('jobs', 0, -1)).toEqual(['job']);
});
