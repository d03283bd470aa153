import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Bed } from '../harness/bed.ts';
import { Outside, ROOT } from './outside.ts';

const outside = new Outside();
const tool = (name) => join(ROOT, 'node_modules/.bin', name);
let packed, project;

beforeAll(async () => {
  packed = [await outside.pack('apps/client-sdk'), await outside.pack('libs/placement')];
  project = await outside.install('service', [...packed.map(({ tarball }) => tarball), '@types/node@20']);
}, 300_000);
afterAll(() => rmSync(outside.dir, { recursive: true }));

test('the SDK and the placement library pass publint and attw, and carry their licence', async () => {
  for (const { tarball, files } of packed) {
    expect(files).toEqual(expect.arrayContaining(['LICENSE', 'README.md']));
    expect(await outside.run(project, tool('publint'), 'run', tarball, '--strict')).not.toMatch(/Errors|Warnings/);
    expect(await outside.run(project, tool('attw'), tarball, '--no-definitely-typed')).toContain('No problems found');
  }
});

test('they pull in no native module and no other package of ours', () => {
  const files = readdirSync(join(project, 'node_modules'), { recursive: true });
  expect(files.filter((file) => /\.node$|binding\.gyp$/.test(file))).toEqual([]);
  expect(readdirSync(join(project, 'node_modules/@slotwise')).sort()).toEqual(['client', 'placement']);
});

test('they type-check in a strict project, and work by import and by require', async () => {
  const program = `
    import { connect } from '@slotwise/client';
    import { createKeyMapper } from '@slotwise/placement';

    async function main(coordinator: string, cluster: string, token: string): Promise<void> {
      const redis = await connect({ coordinator, cluster, token });
      const count: number = await redis.incr('visits');
      // @ts-expect-error GET may find nothing
      const text: string = await redis.get('visits');
      console.log(count, text, createKeyMapper({ type: 'crc16' }).slotOf('123456789'));
      await redis.quit();
    }
    void main(process.argv[2], process.argv[3], process.argv[4]);`;
  for (const file of ['imports.mts', 'requires.cts']) writeFileSync(join(project, file), program);
  const flags = ['--strict', '--module', 'node16', '--target', 'es2022', '--types', 'node'];
  await outside.run(
    project,
    join(ROOT, 'node_modules/typescript-native/bin/tsc'),
    ...flags,
    'imports.mts',
    'requires.cts',
  );

  const bed = await Bed.start();
  try {
    const { name } = await bed.cluster({ nodes: 1 });
    const run = (file) =>
      outside.run(project, process.execPath, file, bed.coordinator.url, name, bed.coordinator.token);
    expect([await run('imports.mjs'), await run('requires.cjs')]).toEqual(['1 1 12739\n', '2 2 12739\n']);
  } finally {
    await bed.stop();
  }
});
