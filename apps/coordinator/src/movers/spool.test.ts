import { tmpdir } from 'node:os';
import { expect, test } from 'vitest';
import { CopiedNames } from './copied-names.ts';
import { Spool, SpoolFullError, SpoolSpace } from './spool.ts';

const MB = 2 ** 20;
const segment = (fill) => Buffer.alloc(MB / 4, fill);

test('only the backlog counts against the limit, however much has passed', async () => {
  const space = new SpoolSpace(tmpdir(), 3 * MB);
  const spool = new Spool(space, 1);
  for (let count = 0; count < 40; count++) {
    await spool.push(segment(count));
    if (count >= 4) expect((await spool.shift()).lend().equals(segment(count - 4))).toBe(true);
  }
  expect(space.diskBytes).toBe(MB);
  await expect(spool.push(Buffer.alloc(3 * MB))).rejects.toThrow(SpoolFullError);
  await spool.close();
  expect([space.memoryBytes, space.diskBytes]).toEqual([0, 0]);
});

test('the names for clean-up give their room to the backlog', async () => {
  const space = new SpoolSpace(tmpdir(), 3 * MB);
  const [names, spool] = [new CopiedNames(space, new AbortController().signal), new Spool(space, 1)];
  for (let count = 0; count < 5; count++) names.add(0, segment(count));
  for (let count = 0; count < 8; count++) await spool.push(segment(count));
  expect(await names.take()).toBeUndefined();
  await spool.close();
});
