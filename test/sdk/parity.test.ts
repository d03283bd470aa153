import { Redis } from 'ioredis';
import { beforeAll, describe, expect, test } from 'vitest';
import { outcomeOf, SUITE } from './command-suite.ts';
import { PATIENT, useBed } from './support.ts';

const shared = useBed();
let lone, cluster;

beforeAll(async () => {
  [lone, cluster] = await Promise.all([shared.bed.server('lone'), shared.bed.cluster()]);
});

describe.each([{}, { keyPrefix: 'app:' }])(
  'with options %j, ioredis on one server and Slotwise agree on',
  (options) => {
    let reference, redis;

    beforeAll(async () => {
      reference = new Redis(lone.url, options);
      shared.bed.onStop(() => reference.disconnect());
      redis = await cluster.connect({ ...PATIENT, ...options });
    });

    test.each(Object.entries(SUITE))('%s', async (_, steps) => {
      for (const [index, step] of steps.entries()) {
        expect.soft(await outcomeOf(step, redis), `step ${index}`).toEqual(await outcomeOf(step, reference));
      }
    });
  },
);
