import { once } from 'node:events';
import { get } from 'node:http';
import { readEvents } from '@slotwise/protocol';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { send, watch } from './http.ts';

let bed, endpoint;

beforeAll(async () => {
  bed = await Bed.start();
  endpoint = { url: bed.coordinator.url, token: bed.coordinator.token };
});
afterAll(() => bed.stop());

function rawEvents(name, query = '') {
  const events = [];
  readEvents(endpoint, `/v1/clusters/${name}/events${query}`, (event) => events.push(event)).catch(() => {});
  return events;
}

const watchersOf = async (name) =>
  Number((await send(bed.coordinator, 'GET', '/metrics')).text.match(`slotwise_watchers{cluster="${name}"} (\\d+)`)[1]);

test('a watcher gets the current map, then every version in order, whole or as changes, and progress', async () => {
  const cluster = await bed.cluster({ nodes: 3, spares: 1 });
  const { name } = cluster;
  const [whole, brief, applied] = [rawEvents(name), rawEvents(name, '?only=maps&maps=changes'), watch(endpoint, name)];
  await expect.poll(() => watchersOf(name)).toBe(3);

  await cluster.migrate({ addNodes: [cluster.server('n4').node] });
  const { id } = await cluster.migrate({ removeNodes: ['n2'] });
  const { version } = await cluster.map();
  const stored = [];
  for (let at = 1; at <= version; at++) stored.push(await bed.api.getMapVersion({ name, version: String(at) }));

  await expect.poll(() => applied.maps).toEqual(stored);
  await expect
    .poll(() => whole.filter(({ event }) => event === 'map').map(({ data }) => JSON.parse(data)))
    .toEqual(stored);
  await expect.poll(() => applied.migrations.at(-1)).toMatchObject({ id, state: 'completed' });
  await expect.poll(() => brief.length).toBe(version);
  // The first, and one each for the node that joined and the node that left.
  expect(brief.filter(({ event }) => event !== 'map-change').map(({ event }) => event)).toEqual(['map', 'map', 'map']);

  applied.stop();
  await expect.poll(() => watchersOf(name)).toBe(2);
});

test('the more watchers there are, the longer they are asked to take over coming back', async () => {
  const { name } = await bed.cluster({ nodes: 1 });
  const stop = new AbortController();
  const warnings = [];
  process.on('warning', (warning) => warnings.push(warning.name));
  const spreadTold = () =>
    new Promise((resolve) =>
      readEvents(endpoint, `/v1/clusters/${name}/events`, () => {}, AbortSignal.any([stop.signal]), resolve).catch(
        () => {},
      ),
    );
  const first = await spreadTold();
  for (let i = 0; i < 10; i++) await spreadTold();
  expect(await spreadTold()).toBeGreaterThan(first);
  stop.abort();
  // All of these streams share one endpoint, which must not look like a leak of listeners.
  expect(warnings).toEqual([]);
});

test('a watcher that reads nothing holds nobody up, and then gets the latest map without the backlog', async () => {
  // Maps of about a megabyte, so that a few fill the system's buffers.
  const splits = Array.from({ length: 4000 }, (_, i) => String(i).padStart(250, '0'));
  const cluster = await bed.cluster({ nodes: 1, keyMapping: { type: 'lexical', splits } });
  const { name } = cluster;
  const headers = { authorization: `Bearer ${endpoint.token}` };
  const [slow] = await once(get(`${endpoint.url}/v1/clusters/${name}/events`, { headers }), 'response');
  const quick = watch(endpoint, name);
  await expect.poll(() => quick.maps.length).toBe(1);

  const published = 30;
  let version;
  for (let i = 1; i <= published; i++) {
    const advertise = `${i % 2 ? 'localhost' : '127.0.0.1'}:${cluster.server('n1').port}`;
    ({ version } = await bed.api.updateNode({ name, id: 'n1', body: { advertise } }));
    await expect.poll(() => quick.maps.at(-1).version).toBe(version);
  }

  let text = '';
  slow.setEncoding('utf8').on('data', (chunk) => (text += chunk));
  await expect.poll(() => text.endsWith('\n\n') && text.includes(`"version":${version},`)).toBe(true);
  expect(text.match(/^event: map$/gm).length).toBeLessThan(published);
  slow.destroy();
  quick.stop();
});

test("deleting a cluster ends its streams, and its tokens do not reach a namesake's", async () => {
  const cluster = await bed.cluster({ nodes: 1 });
  const { name } = cluster;
  const { token } = await bed.api.createToken({ body: { name: 'app', role: 'client', cluster: name } });
  const stream = watch({ ...endpoint, token }, name);
  await expect.poll(() => stream.maps.length).toBe(1);

  await bed.api.deleteCluster({ name });
  await stream.ended;
  await bed.api.createCluster({ body: { name, nodes: [cluster.server('n1').node] } });
  expect((await send(bed.coordinator, 'GET', `/v1/clusters/${name}/credentials`, { token })).status).toBe(401);
});
