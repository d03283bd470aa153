import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { slotwise } from './run.ts';

let bed;
const run = (line) => slotwise(bed.coordinator, line.split(' '));

beforeAll(async () => (bed = await Bed.start()));
afterAll(() => bed.stop());

test('ranges are split, merged and moved, and their keys go with them', async () => {
  const ranges = [
    { from: 0, to: 1000, node: 'n1' },
    { from: 1000, node: 'n2' },
  ];
  const cluster = await bed.cluster({
    name: 'users',
    keyMapping: { type: 'numeric', width: 100 },
    strategy: { type: 'range', ranges },
  });
  await (await cluster.connect()).set('user:750', 'Ada');
  async function edit(line, holder) {
    const { code, err } = await run(`range ${line} --yes`);
    expect(code, err).toBe(0);
    expect(await cluster.server(holder).admin.get('user:750')).toBe('Ada');
    return (await bed.api.getCluster({ name: 'users' })).strategy.ranges;
  }

  expect((await edit('split users 500 n3', 'n3'))[1]).toEqual({ from: 500, to: 1000, node: 'n3' });
  expect((await run('range list users')).out).toMatch(/^ *500 +1000 +n3\n *1000 +- +n2$/m);
  expect(await edit('merge users 500', 'n1')).toEqual(ranges);
  expect((await edit('move users 700 - n3', 'n3'))[1]).toEqual({ from: 700, node: 'n3' });
  expect(await run('range split users 540 n2')).toMatchObject({
    code: 2,
    err: expect.stringContaining('nearest valid boundary is 500'),
  });
});

test('a refusal advises in the terms of the command line', async () => {
  const { name } = await bed.cluster({ nodes: 2 });
  expect((await run(`range list ${name}`)).err).toContain(`slotwise migrate ${name} --move`);
  expect((await run(`node drop ${name} n2`)).err).toContain('slotwise node remove');
  expect((await run(`plan ${name} --replace n2=n9`)).err).toContain('with --add or --add-spare');
});
