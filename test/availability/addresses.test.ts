import { createApiClient } from '@slotwise/protocol';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { Relay } from '../harness/relay.ts';

let bed, cluster;

beforeAll(async () => {
  bed = await Bed.start();
  cluster = await bed.cluster({ nodes: 1 });
});
afterAll(() => bed.stop());

/** Another address of the same coordinator. */
async function address(settings = {}) {
  const relay = Object.assign(await Relay.start(bed.coordinator.port), settings);
  onTestFinished(() => relay.stop());
  return Object.assign(relay, { url: `http://127.0.0.1:${relay.port}` });
}
const apiAt = (url) => createApiClient({ url, token: bed.coordinator.token });
const onReply = (act) => ({ inspect: (_, direction, link) => direction === 'reply' && act(link) });

test('a request passes over addresses that refuse it or never answer', async () => {
  const [refusing, silent] = [
    await address({ refusing: true }),
    await address(onReply((link) => link.hold('reply', new Promise(() => {})))),
  ];
  const api = apiAt(` ${refusing.url}/ , 127.0.0.1:${silent.port} ${bed.coordinator.url},`);
  expect(await api.getMap({ name: cluster.name })).toMatchObject({ version: 1 });
});

test('a change whose answer was lost is not made again at the next address', async () => {
  const lossy = await address(onReply((link) => link.cut()));
  const { id } = await apiAt(`${lossy.url},${bed.coordinator.url}`).createToken({
    body: { name: 'once', role: 'viewer' },
  });
  const { items } = await bed.api.listTokens({});
  expect(items.filter(({ name }) => name === 'once')).toMatchObject([{ id }]);
});

test('when no address answers, the error names each', async () => {
  const [a, b] = [await address({ refusing: true }), await address({ refusing: true })];
  await expect(cluster.connect({ coordinator: [a.url, b.url] })).rejects.toMatchObject({
    code: 'coordinator-unreachable',
    message: expect.stringMatching(new RegExp(`(?=.*${a.url})(?=.*${b.url})`)),
  });
});

test('an empty list is refused, and so is one that would send the token both with and without TLS', async () => {
  const { url } = bed.coordinator;
  await expect(cluster.connect({ coordinator: [] })).rejects.toMatchObject({ code: 'invalid-request' });
  await expect(cluster.connect({ coordinator: [url, url.replace('http', 'https')] })).rejects.toThrow(/all http or/);
});
