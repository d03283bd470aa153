import { provideChromium } from '@slotwise/cli/sandbox';
import { routes } from '@slotwise/protocol';
import { chromium } from 'playwright-core';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { Relay } from '../harness/relay.ts';
import { clientReport } from '../operations/setup.ts';
import { filesOf, send } from './http.ts';

let bed, cluster;
const call = (...args) => send(bed.coordinator, ...args);

beforeAll(async () => {
  bed = await Bed.start();
  cluster = await bed.cluster({ name: 'main', nodes: 2, spares: 2 });
});
afterAll(() => bed.stop());

describe('idempotency keys', () => {
  const post = (path, body, key, token) => call('POST', path, { body, token, headers: { 'idempotency-key': key } });

  test('requests that race with one key make one change and get one answer', async () => {
    const body = { name: 'raced', nodes: [cluster.server('n3').node] };
    const answers = await Promise.all([1, 2, 3].map(() => post('/v1/clusters', body, 'race')));
    expect(answers.map(({ status, text }) => [status, text])).toEqual(Array(3).fill([201, answers[0].text]));
    expect(answers.filter(({ headers }) => headers['idempotency-replayed'])).toHaveLength(2);
    expect((await bed.api.listAudit({ query: { cluster: 'raced' } })).items).toHaveLength(1);
  });

  test('an answer is replayed after a restart, though the file does not give away the token in it', async () => {
    const body = { name: 'once', role: 'viewer' };
    const first = await post('/v1/tokens', body, 'token');
    await bed.coordinator.restart();
    expect(await post('/v1/tokens', body, 'token')).toMatchObject({ status: 201, json: first.json });
    expect((await bed.api.listTokens()).items.filter(({ name }) => name === 'once')).toHaveLength(1);
    expect(filesOf(bed.coordinator).includes(first.json.token)).toBe(false);
  });

  test('a change that the coordinator died on before it answered is audited, and is not made again', async () => {
    const server = await bed.server('n1');
    const relay = await Relay.start(server.port);
    bed.onStop(() => relay.stop());
    const body = { name: 'unanswered', nodes: [{ id: 'n1', url: server.url.replace(/\d+$/, relay.port) }] };
    async function dieAt(text) {
      let killed;
      relay.inspect = (chunk) => chunk.includes(text) && (killed ??= bed.coordinator.kill());
      await expect(post('/v1/clusters', body, 'crash')).rejects.toThrow();
      await killed;
      relay.inspect = undefined;
      await bed.coordinator.start();
      return (await bed.api.listAudit({ query: { cluster: body.name } })).items;
    }
    // Users are made before the commit, and the map goes to the node after it.
    expect(await dieAt('-observer')).toEqual([]);
    expect(await dieAt('"storedOn"')).toMatchObject([{ actor: 'admin', action: 'createCluster' }]);
    await bed.api.deleteCluster({ name: body.name });
    expect((await post('/v1/clusters', body, 'crash')).json).toMatchObject({
      code: 'idempotency-key-reused',
      detail: expect.stringMatching(/answer was lost/),
    });
  });

  test("a key on what changes nothing is not kept, so a client token cannot crowd out an admin's", async () => {
    const options = { body: clientReport(), headers: { 'idempotency-key': 'report' } };
    for (let i = 0; i < 2; i++) {
      const { status, headers } = await call('PUT', '/v1/clusters/main/clients/one', options);
      expect([status, headers['idempotency-replayed']]).toEqual([204, undefined]);
    }
  });

  test('a key is refused for another request, and belongs to its caller', async () => {
    const body = { name: 'second admin', role: 'admin' };
    const { json } = await post('/v1/tokens', body, 'shared');
    expect((await post('/v1/tokens', { ...body, role: 'viewer' }, 'shared')).json.code).toBe('idempotency-key-reused');
    const theirs = await post('/v1/tokens', body, 'shared', json.token);
    expect(theirs.status).toBe(201);
    expect(theirs.json.id).not.toBe(json.id);
  });

  test('a request that failed can be tried again with its key', async () => {
    const { node, admin } = cluster.server('n4');
    await admin.set('in the way', 1);
    expect((await post('/v1/clusters/main/spares', node, 'retry')).status).toBe(422);
    await admin.flushall();
    expect((await post('/v1/clusters/main/spares', node, 'retry')).status).toBe(201);
  });
});

test('pages skip and repeat nothing while the list changes', async () => {
  const make = (name) => bed.api.createToken({ body: { name, role: 'viewer' } });
  for (let i = 0; i < 7; i++) await make(`paged ${i}`);
  await bed.cluster({ name: 'another', nodes: 1 });
  for (const list of [bed.api.listTokens, bed.api.listAudit, bed.api.listClusters]) {
    const all = (await list()).items.map(({ id }) => id);
    const paged = [];
    let cursor;
    do {
      const page = await list({ query: { limit: 1, cursor } });
      paged.push(...page.items.map(({ id }) => id));
      cursor = page.next;
      await make('meanwhile');
    } while (cursor);
    expect(paged).toEqual(all);
    expect(all.length).toBeGreaterThan(1);
  }
});

test('metrics tell of maps, nodes and requests, and name no key', async () => {
  await cluster.locate('private-key');
  await call('GET', '/v1/private-path');
  const scrape = async () => (await call('GET', '/metrics')).text;
  await expect.poll(scrape).toContain('slotwise_node_up{cluster="main",node="n2"} 1');
  const text = await scrape();
  expect(text).toContain(`slotwise_map_version{cluster="main"} ${(await cluster.map()).version}`);
  expect(text).toContain('slotwise_node_slots{cluster="main",node="n1"} 8192');
  expect(text).toContain('_count{method="GET",route="/v1/clusters/:name/locate",status="200"} 1');
  expect(text).toContain('process_resident_memory_bytes');
  expect(text).not.toContain('private');
});

test('the audit entry of a plan that accepts a check names that plan', async () => {
  const { id } = await cluster.plan({ weights: { n1: 2 }, accept: ['eviction'] });
  const { items } = await bed.api.listAudit({ query: { cluster: 'main' } });
  expect(items.find(({ action }) => action === 'createPlan').detail).toContain(`id=${id}`);
});

test('no route ignores a field of its query or its body', async () => {
  for (const [name, { method, path }] of Object.entries(routes)) {
    const url = path.replace(':name', 'main').replace(/:\w+/g, '1');
    expect((await call(method, `${url}?dryRun=1`)).json.detail, name).toMatch(/Unrecognized key: "dryRun"/);
    // A newer SDK may report more than this coordinator knows.
    if (name === 'reportClient') continue;
    const body = '{"dryRun":true}';
    const { json } = await call(method, url, { body, headers: { 'content-length': body.length } });
    expect(json.detail, name).toMatch(method === 'GET' ? /takes no body/ : /Unrecognized key: "dryRun"/);
  }
});

describe('OpenAPI', () => {
  test('the document has every route, with the schemas that the server checks', async () => {
    const { json } = await call('GET', '/openapi.json', { token: null });
    const operations = Object.values(json.paths).flatMap(Object.values);
    expect(operations.map(({ operationId }) => operationId).sort()).toEqual(Object.keys(routes).sort());
    const { schema } = json.paths['/v1/clusters'].post.requestBody.content['application/json'];
    expect(schema).toMatchObject({
      required: ['name', 'nodes'],
      properties: { purpose: { enum: ['store', 'cache'] } },
    });
    expect(JSON.stringify(schema.properties.strategy)).toContain('virtualNodes');
    expect(json.paths['/v1/clusters/{name}/locate'].get.parameters).toMatchObject([
      { name: 'key', in: 'query', required: true },
      { name: 'db', in: 'query', required: false },
      { name: 'name', in: 'path' },
    ]);
    const { parameters, responses } = json.paths['/v1/tokens'].post;
    expect(parameters).toMatchObject([{ name: 'idempotency-key', in: 'header' }]);
    expect(schema.additionalProperties).toBe(false);
    expect(responses[201].content['application/json'].schema).not.toHaveProperty('additionalProperties');
    expect(responses.default.content).toHaveProperty(['application/problem+json']);
    expect(json.paths['/v1/tokens/{id}'].delete.responses[204].content ?? {}).toEqual({});
  });

  test('its page makes a call in a browser, under the content policy and asking no other host', async () => {
    const browser = await chromium.launch({ executablePath: provideChromium() });
    bed.onStop(() => browser.close());
    const page = await browser.newPage();
    page.setDefaultTimeout(100_000);
    const troubles = [];
    page.on('console', (message) => message.type() === 'error' && troubles.push(message.text()));
    page.on('pageerror', (error) => troubles.push(error.message));
    await page.goto(`${bed.coordinator.url}/docs`);
    await page.getByText(routes.getReadiness.summary).click();
    await page.getByRole('button', { name: 'Try it out' }).click();
    await page.getByRole('button', { name: 'Execute' }).click();
    await page.locator('.live-responses-table').getByText('"ready"').waitFor();
    expect(troubles).toEqual([]);
  });
});
