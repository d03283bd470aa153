import { request } from 'node:http';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { clientReport } from '../operations/setup.ts';

const SPACES = Buffer.alloc(3 * 2 ** 20, ' ');
let bed;
beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

/** Sends 3 MB of a body and keeps the rest back. Its `outcome` is set once it is answered or cut off. */
function beginUpload(path, headers) {
  const upload = request(bed.coordinator.url + path, {
    method: 'POST',
    agent: false,
    headers: { 'content-type': 'application/json', ...headers },
  });
  const state = { upload };
  upload.on('response', ({ statusCode }) => (state.outcome ??= statusCode));
  upload.on('error', () => (state.outcome ??= 'cut off'));
  upload.write(SPACES);
  return state;
}

test('of a crowd of large bodies only a few are read, and everything else is still answered', async () => {
  const cluster = await bed.cluster({ nodes: 1 });
  const authorization = `Bearer ${bed.coordinator.token}`;
  const crowd = Array.from({ length: 60 }, () => beginUpload('/v1/compare', { authorization }));
  await expect.poll(() => crowd.filter(({ outcome }) => !outcome).length).toBeLessThanOrEqual(3);
  expect(crowd.filter(({ outcome }) => ![undefined, 429, 'cut off'].includes(outcome))).toEqual([]);

  expect((await fetch(`${bed.coordinator.url}/healthz`)).status).toBe(200);
  expect((await cluster.map()).version).toBe(1);
  await bed.api.reportClient({ name: cluster.name, id: 'small', body: clientReport({}) });

  const waiting = crowd.filter(({ outcome }) => !outcome);
  expect(waiting).not.toEqual([]);
  for (const { upload } of waiting) upload.destroy();
  // Their room is given back, so as many fit again.
  const compare = () => bed.api.compareStrategies({ body: { nodes: ['a'], keys: 'key\n'.repeat(600_000) } });
  await expect.poll(() => Promise.all([compare(), compare(), compare()]), { interval: 500 }).toHaveLength(3);
});

test('a body for no route is refused unread', async () => {
  const state = beginUpload('/nowhere');
  await expect.poll(() => state.outcome).toBeOneOf([404, 'cut off']);
  state.upload.destroy();
});
