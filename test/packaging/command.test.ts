import { cpSync, existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { CoordinatorProcess } from '@slotwise/cli/sandbox';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { Outside, ROOT } from './outside.ts';

const outside = new Outside();
beforeAll(() => outside.reuseSqlite());
afterAll(() => rmSync(outside.dir, { recursive: true }));

async function gitUrl() {
  const repository = join(outside.dir, 'repository');
  const files = await outside.run(ROOT, 'git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard');
  for (const file of files.split('\0').filter((file) => file && existsSync(join(ROOT, file)))) {
    cpSync(join(ROOT, file), join(repository, file));
  }
  const git = (...args) =>
    outside.run(repository, 'git', '-c', 'user.name=test', '-c', 'user.email=test@example.com', ...args);
  await git('init');
  await git('add', '.');
  await git('commit', '--no-gpg-sign', '-m', 'Everything');
  return `git+file://${repository}`;
}

test.each([
  ['tarball', async () => (await outside.pack('.')).tarball],
  ['git', gitUrl],
])(
  'the command runs the demo and serves the console when installed from %s',
  { timeout: 900_000 },
  async (name, source) => {
    const project = await outside.install(name, [await source()], { allowScripts: { 'better-sqlite3': true } });
    const bin = join(project, 'node_modules/.bin/slotwise');
    expect(await outside.run(project, bin, 'demo', '--once', '--keys', '5000')).toMatch(/lost writes +0\n/);

    const coordinator = await new CoordinatorProcess({ bin }).start();
    onTestFinished(() => coordinator.stop());
    const page = await (await fetch(coordinator.url)).text();
    const script = await fetch(new URL(/<script type="module"[^>]* src="([^"]+)"/.exec(page)[1], coordinator.url));
    expect([script.status, script.headers.get('content-type')]).toEqual([200, expect.stringContaining('javascript')]);
  },
);
